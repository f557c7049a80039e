/* The vector paths, and the function tables through which a wrapper reaches one.
 *
 * A family `name` declares `name_kernels`, a struct of function pointers, in name.h, followed by
 * ISW_TABLES(name, 64) for each precision. name.c defines `const name_kernels ISW_TABLE(name)`.
 * The wrapper then calls `name_table64(path)`. */
#ifndef ISW_PATHS_H
#define ISW_PATHS_H

enum { ISW_BASELINE, ISW_AVX2, ISW_AVX512 };

#define ISW_JOIN_(family, path, bits) family##_##path##bits
#define ISW_JOIN(family, path, bits) ISW_JOIN_(family, path, bits)
#define ISW_TABLE(family) ISW_JOIN(family, ISW_PATH, ISW_REAL_BITS)

/* The one place that decides which paths a target has. setup.py reads it through paths.c. */
#ifdef __x86_64__
#define ISW_WIDE_PATHS 1
#else
#define ISW_WIDE_PATHS 0
#endif

#if ISW_WIDE_PATHS
#define ISW_TABLES(family, bits)                                                                    \
    extern const family##_kernels family##_baseline##bits, family##_avx2##bits, family##_avx512##bits; \
    static inline const family##_kernels *family##_table##bits(int path) {                          \
        if (path == ISW_AVX512) return &family##_avx512##bits;                                      \
        return path == ISW_AVX2 ? &family##_avx2##bits : &family##_baseline##bits;                  \
    }
#else
#define ISW_TABLES(family, bits)                                           \
    extern const family##_kernels family##_baseline##bits;                 \
    static inline const family##_kernels *family##_table##bits(int path) { \
        (void)path;                                                        \
        return &family##_baseline##bits;                                   \
    }
#endif

#endif
