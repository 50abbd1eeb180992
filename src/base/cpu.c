#include "base/cpu.h"

#include "base/buffer.h"
#include "base/text.h"

#include <strings.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define SEPARATORS ", \t"
#define VENDOR_SIZE 13
#define NAMES_SHOWN 200

/*
 * The instructions that programs look for once, and then use unasked. Each string names the bits of one word
 * from the lowest up, with "-" for a bit that does not matter.
 */
enum word {
    LEAF_1_ECX,
    LEAF_7_EBX,
    LEAF_7_ECX,
    LEAF_7_EDX,
    LEAF_7_1_EAX,
    LEAF_D_1_EAX,
    EXTENDED_ECX,
    EXTENDED_EDX,
    ARM_HWCAP,
    ARM_HWCAP2,
    WORD_COUNT
};

static const char *const bit_names[WORD_COUNT] = {
    [LEAF_1_ECX] = "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - "
                   "aes xsave - avx f16c rdrand",
    [LEAF_7_EBX] = "fsgsbase - - bmi1 - avx2 - - bmi2 - - rtm - - - - avx512f avx512dq rdseed adx - "
                   "avx512ifma - clflushopt clwb - - - avx512cd sha_ni avx512bw avx512vl",
    [LEAF_7_ECX] = "- avx512vbmi - - ospke waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni "
                   "avx512_bitalg - avx512_vpopcntdq - - - - - - - rdpid - - - - movdiri movdir64b",
    [LEAF_7_EDX] = "- - - - - - - - avx512_vp2intersect - - - - - serialize - - - - - - - amx_bf16 "
                   "avx512_fp16 amx_tile amx_int8",
    [LEAF_7_1_EAX] = "sha512 sm3 sm4 - avx_vnni avx512_bf16 - cmpccxadd - - - - - - - - - - - - - amx_fp16 - "
                     "avx_ifma",
    [LEAF_D_1_EAX] = "xsaveopt xsavec xgetbv1",
    [EXTENDED_ECX] = "lahf_lm - - - - abm sse4a - 3dnowprefetch - - xop - - - - fma4 - - - - tbm",
    [EXTENDED_EDX] = "- - - - - - - - - - - - - - - - - - - - - - - - - - - rdtscp",
    [ARM_HWCAP] = "fp asimd - aes pmull sha1 sha2 crc32 atomics fphp asimdhp - asimdrdm jscvt fcma lrcpc "
                  "dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm - sb paca pacg",
    [ARM_HWCAP2] = "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm "
                   "svef64mm svebf16 i8mm bf16 - rng bti mte - - - - sme",
};

struct processor {
    char vendor[VENDOR_SIZE];
    unsigned register_size;
    uint32_t words[WORD_COUNT];
};

/* It asks the processor, since api has no /proc. */
static struct processor examine(void)
{
    struct processor self = {.vendor = "any"};
#ifdef __x86_64__
    unsigned a = 0, b = 0, c = 0, d = 0;
    uint32_t *words = self.words;

    __get_cpuid(0, &a, &b, &c, &d);
    memcpy(self.vendor, (unsigned[]){b, d, c}, VENDOR_SIZE - 1);
    for (char *space; (space = strchr(self.vendor, ' '));)
        *space = '_';
    __get_cpuid(1, &a, &b, &words[LEAF_1_ECX], &d);
    __get_cpuid_count(7, 0, &a, &words[LEAF_7_EBX], &words[LEAF_7_ECX], &words[LEAF_7_EDX]);
    __get_cpuid_count(7, 1, &words[LEAF_7_1_EAX], &b, &c, &d);
    __get_cpuid_count(0xd, 0, &a, &self.register_size, &c, &d);
    __get_cpuid_count(0xd, 1, &words[LEAF_D_1_EAX], &b, &c, &d);
    __get_cpuid(0x80000001, &a, &b, &words[EXTENDED_ECX], &words[EXTENDED_EDX]);
#elif defined(__aarch64__)
    self.words[ARM_HWCAP] = (uint32_t)getauxval(AT_HWCAP);
    self.words[ARM_HWCAP2] = (uint32_t)getauxval(AT_HWCAP2);
#endif
    return self;
}

static bool next_name(const char **rest, struct cursor *ret)
{
    *rest += strspn(*rest, SEPARATORS);
    *ret = cursor_of(*rest, strcspn(*rest, SEPARATORS));
    *rest += ret->size;
    return ret->size > 0;
}

static bool list_has(const char *list, struct cursor name)
{
    for (struct cursor other; next_name(&list, &other);)
        if (other.size == name.size &&
            strncasecmp((const char *)other.data, (const char *)name.data, name.size) == 0)
            return true;
    return false;
}

const char *cpu_describe(const char *absent, char ret[CPU_DESCRIPTION_SIZE])
{
    const struct processor self = examine();
    _auto_buffer_ struct buffer text = {0};
    struct utsname system = {0};

    uname(&system);
    buffer_printf(&text, "%s %s xsave=%u", system.machine, self.vendor, self.register_size);
    for (size_t word = 0; word < WORD_COUNT; word++) {
        const char *rest = bit_names[word];
        struct cursor name;

        for (unsigned bit = 0; next_name(&rest, &name); bit++)
            if ((self.words[word] >> bit & 1) && !cursor_equals(name, "-") && !list_has(absent, name))
                buffer_printf(&text, " %.*s", (int)name.size, name.data);
    }
    text_copy(ret, CPU_DESCRIPTION_SIZE, buffer_text(&text));
    return ret;
}

static bool is_feature(struct cursor name)
{
    for (size_t word = 0; word < WORD_COUNT; word++)
        if (list_has(bit_names[word], name))
            return !cursor_equals(name, "-");
    return false;
}

int cpu_read_feature_list(const char *list, char ret[CPU_FEATURE_LIST_SIZE], struct error *err)
{
    if (!text_copy(ret, CPU_FEATURE_LIST_SIZE, list))
        return error_set(err, -EINVAL, "the list may have %d characters at most", CPU_FEATURE_LIST_SIZE - 1);
    for (struct cursor name; next_name(&list, &name);)
        if (!is_feature(name))
            return error_set(err, -EINVAL,
                             "\"%.*s\" is no feature that saved memory depends on: spell it as /proc/cpuinfo "
                             "does, such as avx512f",
                             (int)MIN_OF(name.size, (size_t)NAMES_SHOWN), name.data);
    return 0;
}

/* Programs remember how much room the registers take, so more of them is as bad as fewer. */
int cpu_check_fit(const char *from, const char *to, struct error *err)
{
    static const char *const fixed[] = {"architecture", "vendor", "size of registers"};
    _auto_buffer_ struct buffer missing = {0};
    struct cursor needed, had;

    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
        if (!next_name(&from, &needed) || !next_name(&to, &had))
            return error_set(err, -ESTALE, "the CPU's %s is not known", fixed[i]);
        if (needed.size != had.size || memcmp(needed.data, had.data, had.size) != 0)
            return error_set(err, -ESTALE, "the CPU's %s is %.*s, and the saved memory needs %.*s", fixed[i],
                             (int)had.size, had.data, (int)needed.size, needed.data);
    }
    while (next_name(&from, &needed))
        if (!list_has(to, needed))
            buffer_printf(&missing, "%s%.*s", missing.size > 0 ? ", " : "", (int)needed.size, needed.data);
    return missing.size == 0 ? 0
                             : error_set(err, -ESTALE, "the CPU lacks %.*s, which the saved memory may use",
                                         NAMES_SHOWN, buffer_text(&missing));
}

int cpu_check_architecture(const char *from, const char *to, struct error *err)
{
    int needed = (int)strcspn(from, " "), had = (int)strcspn(to, " ");

    if (needed != had || strncmp(from, to, (size_t)had) != 0)
        return error_set(err, -ESTALE, "the CPU's architecture is %.*s, and its programs are for %.*s", had,
                         to, needed, from);
    return 0;
}
