#include "cpu/choose.h"

#include <string.h>

#include "base/alloc.h"

/* Each function below names what the processor lacks for its set, or returns NULL. */

#if defined(__x86_64__)
#include <cpuid.h>

#define ON_X86_64(kernels, lacks) kernels, lacks

static const char *avx2_lacks(bool int8)
{
    unsigned registers[4] = {0};

    (void)int8;
    __get_cpuid(1, &registers[0], &registers[1], &registers[2], &registers[3]);
    if (!__builtin_cpu_supports("avx2"))
        return "AVX2";
    if (!__builtin_cpu_supports("fma"))
        return "FMA";
    return registers[2] & bit_F16C ? NULL : "F16C";
}

static const char *avx512_lacks(bool int8)
{
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return "AVX-512";
    return avx2_lacks(int8);
}

static const char *avx512_vnni_lacks(bool int8)
{
    return __builtin_cpu_supports("avx512vnni") ? avx512_lacks(int8) : "VNNI";
}

#ifdef HAVE_AVX_VNNI
static const char *avx2_vnni_lacks(bool int8)
{
    unsigned registers[4] = {0};

    __get_cpuid_count(7, 1, &registers[0], &registers[1], &registers[2], &registers[3]);
    return registers[0] & bit_AVXVNNI ? avx2_lacks(int8) : "VNNI";
}
#endif
#else
#define ON_X86_64(kernels, lacks) NULL, NULL
#endif

#if defined(__aarch64__)
#include <sys/auxv.h>

#define ON_AARCH64(kernels, lacks) kernels, lacks

static const char *neon_lacks(bool int8)
{
    if (int8 && !(getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
        return "the dot product instructions, which int8 weights need";
    return NULL;
}
#else
#define ON_AARCH64(kernels, lacks) NULL, NULL
#endif

/* The best come first, also among those of one name. */
static const struct set {
    const char *name;
    const struct cpu_kernels *kernels; /* NULL on another architecture */
    const char *(*lacks)(bool int8);
} sets[] = {
    {"avx512", ON_X86_64(&kernels_avx512_vnni, avx512_vnni_lacks)},
    {"avx512", ON_X86_64(&kernels_avx512, avx512_lacks)},
#ifdef HAVE_AVX_VNNI
    {"avx2", &kernels_avx2_vnni, avx2_vnni_lacks},
#endif
    {"avx2", ON_X86_64(&kernels_avx2, avx2_lacks)},
    {"neon", ON_AARCH64(&kernels_neon, neon_lacks)},
    {"generic", &kernels_generic, NULL},
};

static const char *set_lacks(const struct set *set, bool int8)
{
    if (!set->kernels)
        return "those instructions";
    return set->lacks ? set->lacks(int8) : NULL;
}

int kernels_choose(const struct cpu_kernels **out, const char *name, bool int8, struct error *err)
{
    const char *lacking = NULL;

    for (const struct set *set = sets; set < sets + ARRAY_SIZE(sets); set++) {
        if (name && strcmp(name, set->name) != 0)
            continue;
        lacking = set_lacks(set, int8);
        if (!lacking) {
            *out = set->kernels;
            return 0;
        }
    }
    if (lacking)
        return error_set(err, STATUS_UNAVAILABLE,
                         "the %s kernels are not available: this processor lacks %s; leave out "
                         "--kernels to get the best that it runs",
                         name, lacking);
    return error_set(err, STATUS_USAGE,
                     "there are no kernels named '%s'; use generic, avx2, avx512 or neon", name);
}
