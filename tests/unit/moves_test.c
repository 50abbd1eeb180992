#include "testing.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "tree/walk.h"
#include "warden/cargo/packing.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/xattr.h>

#define ROUNDS 40

static void a_cpu_takes_memory_only_if_it_has_all_and_the_same_registers(void **state)
{
    static const char from[] = "x86_64 GenuineIntel xsave=832 avx avx2";
    static const char *const refused[][2] = {
        {"aarch64 any xsave=0 fp", "architecture is aarch64"},
        {"x86_64 AuthenticAMD xsave=832 avx avx2", "needs GenuineIntel"},
        {"x86_64 GenuineIntel xsave=2696 avx avx2 avx512f", "needs xsave=832"},
        {"x86_64 GenuineIntel xsave=832 avx2", "lacks avx,"},
        {"x86_64 GenuineIntel xsave=832", "lacks avx, avx2,"},
        {"", "not known"},
    };
    struct error err;

    assert_true(cpu_can_take(from, "x86_64 GenuineIntel xsave=832 aes avx2 avx"));
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        assert_int_equal(cpu_check_fit(from, refused[i][0], &err), -ESTALE);
        assert_contains(err.message, refused[i][1]);
    }
    assert_int_equal(cpu_check_architecture(from, "x86_64 AuthenticAMD xsave=576", &err), 0);
    assert_int_equal(cpu_check_architecture(from, "aarch64 0x41", &err), -ESTALE);
    assert_contains(err.message, "is aarch64, and its programs are for x86_64");
}

static void each_feature_is_the_kernels_and_can_be_called_absent(void **state)
{
    char all[CPU_DESCRIPTION_SIZE], fewer[CPU_DESCRIPTION_SIZE], list[CPU_FEATURE_LIST_SIZE];
    struct cursor rest = cursor_of_string(cpu_describe("", all)), word;
    _auto_buffer_ struct buffer kernels = {0};
    struct error err;
    size_t count = 0;

    assert_int_equal(file_read(AT_FDCWD, "/proc/cpuinfo", 16 * MIB, &kernels), 0);
    for (size_t i = 0; cursor_field(&rest, ' ', &word); i++) {
        _auto_free_ char *name = xasprintf(" %.*s", (int)word.size, word.data);

        if (i < 3)
            continue;
        assert_int_equal(cpu_read_feature_list(name, list, &err), 0);
        assert_false(cpu_can_take(all, cpu_describe(list, fewer)));
        assert_true(cpu_can_take(fewer, all));
        count += strstr(buffer_text(&kernels), name) != NULL;
    }
    assert_true(count >= 2);
    assert_int_equal(cpu_read_feature_list("AVX2,\tavx", list, &err), 0);
    assert_int_equal(cpu_read_feature_list("avx, avx3", list, &err), -EINVAL);
    assert_contains(err.message, "\"avx3\"");
    assert_int_equal(cpu_read_feature_list("-", list, &err), -EINVAL);
}

static void add_regular(int folder, const char *name)
{
    _auto_close_ int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600 | random_below(0200));
    _auto_buffer_ struct buffer bytes = {0};

    for (size_t i = random_below(3); i > 0; i--) {
        add_random(&bytes, 1 + random_below(40));
        assert_true(pwrite(fd, bytes.data, bytes.size, (off_t)(random_below(3) * 20000)) > 0);
    }
    fsetxattr(fd, "user.note", bytes.data, bytes.size, 0);
}

static void grow(int folder, unsigned depth)
{
    char name[] = "a", other[] = "a";

    for (size_t count = random_below(7); count > 0; count--, name[0]++) {
        size_t kind = random_below(depth < 3 ? 6 : 4);

        other[0] = (char)('a' + random_below(3));
        if (kind == 0)
            assert_int_equal(symlinkat(other, folder, name), 0);
        else if (kind == 1)
            assert_int_equal(mkfifoat(folder, name, 0640), 0);
        else if (kind == 2 || (kind == 3 && linkat(folder, other, folder, name, 0) < 0))
            add_regular(folder, name);
        if (kind < 4)
            continue;
        assert_int_equal(mkdirat(folder, name, 0700 | random_below(0100)), 0);

        _auto_close_ int below = openat(folder, name, O_RDONLY);
        grow(below, depth + 1);
    }
}

static void describe(int folder, struct buffer *out)
{
    _auto_(walk_free) struct walk walk = {0};

    assert_int_equal(walk_start_at(&walk, folder, "."), 0);
    for (int step; (step = walk_next(&walk)) > WALK_END;) {
        const struct stat *st = &walk.st;
        char text[256] = "";

        if (step == WALK_LEFT)
            continue;
        assert_int_equal(readlinkat(walk.folder_fd, walk.name, text, sizeof text - 1) > 0,
                         S_ISLNK(st->st_mode));
        buffer_printf(out, "%s %o %ld.%ld %lu %s\n", buffer_text(&walk.path), st->st_mode, st->st_mtim.tv_sec,
                      st->st_mtim.tv_nsec, (unsigned long)st->st_nlink, text);
        if (step == WALK_FOLDER)
            assert_int_equal(walk_enter(&walk), 0);
        if (!S_ISREG(st->st_mode))
            continue;

        _auto_close_ int fd = openat(walk.folder_fd, walk.name, O_RDONLY);
        assert_int_equal(fd_read_all(fd, MIB, out), 0);
        buffer_printf(out, "%zd", fgetxattr(fd, "user.note", text, sizeof text));
        buffer_add(out, text, sizeof text);
    }
}

static int new_folder(const char *top)
{
    _auto_free_ char *path = xasprintf("%s/XXXXXX", top);

    assert_non_null(mkdtemp(path));
    return open(path, O_RDONLY | O_DIRECTORY);
}

static int unpack(struct cursor bytes, int folder)
{
    FILE *in = fmemopen((void *)bytes.data, bytes.size, "r");
    struct error err;
    int r = folder_unpack(in, folder, &err);

    fclose(in);
    return r;
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *where)
{
    return remove(path);
}

static void a_packed_folder_comes_out_the_same_and_a_cut_one_fails(void **state)
{
    char top[] = "/tmp/hutch-packing-XXXXXX";

    assert_non_null(mkdtemp(top));
    for (int round = 0; round < ROUNDS; round++) {
        _auto_close_ int from = new_folder(top), to = new_folder(top), cut = new_folder(top);
        _auto_buffer_ struct buffer before = {0}, after = {0};
        _auto_free_ char *packed = NULL;
        struct error err;
        uint64_t data;
        size_t size;

        grow(from, 0);
        describe(from, &before);

        FILE *out = open_memstream(&packed, &size);
        assert_int_equal(folder_pack(from, &(struct packing_order){.most = UINT64_MAX}, out, &data, &err), 0);
        fflush(out);
        assert_int_equal(unpack(cursor_of(packed, size), to), 0);
        describe(to, &after);
        assert_same_bytes(buffer_cursor(&before), buffer_cursor(&after));
        assert_int_equal(unpack(cursor_of(packed, 1 + random_below(size - 1)), cut), -EBADMSG);
        if (data > 0)
            assert_int_equal(folder_pack(from, &(struct packing_order){.most = data - 1}, out, &data, &err),
                             -ENOTRECOVERABLE);
        fclose(out);
    }
    assert_int_equal(chdir("/") ?: nftw(top, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cpu_takes_memory_only_if_it_has_all_and_the_same_registers),
        cmocka_unit_test(each_feature_is_the_kernels_and_can_be_called_absent),
        cmocka_unit_test(a_packed_folder_comes_out_the_same_and_a_cut_one_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
