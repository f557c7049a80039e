# The linters of `make lint`, from the environment that it builds. Run `make lint` once, then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, jupyter, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(src/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
      - id: cython-lint
        name: cython-lint
        entry: sh -c 'PATH="$PWD/.venv/bin:$PATH" cython-lint "$@"' --
        language: system
        files: \.pyx$
      - id: lint-imports
        name: lint-imports
        entry: .venv/bin/lint-imports
        language: system
        files: ^(src/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
