# Dark energy from ISW bandpowers, with Cobaya and CAMB:
#
#     pip install 'isw[cobaya]'
#     cobaya-run cobaya.yaml
#
# bandpowers.fits is a SACC file, such as `isw detect --sacc` writes.
likelihood:
  isw.inference.cobaya.IswLikelihood:
    bandpowers: bandpowers.fits
  # Add other probes here, for example:
  # planck_2018_highl_plik.TTTEEE_lite_native:
  # bao.desi_dr2:

theory:
  camb:
    extra_args:
      dark_energy_model: ppf

params:
  w:
    prior: {min: -2.5, max: -0.35}
    ref: {dist: norm, loc: -1, scale: 0.05}
    proposal: 0.2
    latex: w_0
  A_isw:
    prior: {min: -2, max: 5}
    ref: {dist: norm, loc: 1, scale: 0.1}
    proposal: 0.3
    latex: A
  # Free these when a CMB or BAO likelihood is there to measure them.
  H0: 67.36
  ombh2: 0.02237
  omch2: 0.12
  ns: 0.9649
  As: 2.1e-9
  tau: 0.0544
  mnu: 0.06

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/isw
