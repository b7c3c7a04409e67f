// Builds the functions of fixtures/types in many ways, and judges the field of every access.
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/words.h"
#include "pagesnoop/types/type_finder.h"
#include "support/tools.h"

#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

enum {
    MOST_ANSWERS = 8
};

struct score {
    unsigned given, wrong, wanted, found;
};

struct build {
    const char *source, *command;
    bool has_locals; // unoptimised, so that it accesses its variables too
};

static bool is_answer(const char *answer, const char *field)
{
    size_t length = strlen(answer += *answer == '?');
    bool is_prefix = answer[length - 1] == '*' && answer[length - 2] != ' ';
    return is_prefix ? !strncmp(answer, field, length - 1) : !strcmp(answer, field);
}

static void judge_function(const struct build *build, struct type_finder *finder,
                           struct extent function, const char *name, char *list,
                           struct score *score)
{
    const char *answers[MOST_ANSWERS];
    bool is_found[MOST_ANSWERS] = {0};
    size_t count = 0;
    for (char *answer; (answer = strsep(&list, ";"));)
        answers[count++] = answer + 1;
    for (uint64_t address = function.start; address < function.start + function.size; address++) {
        AUTO(typed_access_deinit) struct typed_access access = type_finder_find(finder, address, 0);
        size_t i = 0;
        while (access.field && i < count && !is_answer(answers[i], access.field))
            i++;
        if (!access.field || (i == count && !access.layout && build->has_locals))
            continue;
        score->given++;
        score->wrong += i == count;
        if (i < count)
            is_found[i] = true;
        else
            print_message("%s: %s has the wrong %s\n", build->command, name, access.field);
    }
    for (size_t i = 0; i < count; i++) {
        score->wanted += *answers[i] != '?';
        score->found += *answers[i] != '?' && is_found[i];
        if (*answers[i] != '?' && !is_found[i])
            print_message("%s: %s lacks %s\n", build->command, name, answers[i]);
    }
}

static char *compile(const struct build *build, size_t *size)
{
    AUTO_FREE char *compiler = strndup(build->command, strcspn(build->command, " "));
    require_program(compiler);
    AUTO_FREE char *path = shared_file("", 0);
    AUTO_FREE char *command = xasprintf(
        "d=$(mktemp -d) && cd \"$d\" && GOCACHE=${GOCACHE:-$d} %s -o out '%s/types/%s' && "
        "cat out >%s; status=$?; rm -r \"$d\"; exit $status",
        build->command, FIXTURES_DIR, build->source, path);
    command_finish(command_start(command));
    return file_read(AT_FDCWD, path, size);
}

static struct binary *open_bytes(const char *bytes, size_t size)
{
    int fd = memfd_create("cases", MFD_CLOEXEC);
    assert_true(file_write_all(fd, bytes, size));
    struct binary *binary = binary_create(fd);
    assert_non_null(binary);
    return binary;
}

static struct score judge_binary(const struct build *build, struct binary *binary)
{
    AUTO_FREE char *path = xasprintf(FIXTURES_DIR "/types/%s", build->source);
    AUTO_FREE char *source = file_read(AT_FDCWD, path, &(size_t){0});
    struct debug_info *info = debug_info_create(binary);
    struct type_finder *finder = type_finder_create(binary, info);
    struct score score = {0};
    VECTOR_FOR_EACH(segment, &binary->file->segments) {
        uint64_t end = segment->address + (segment->executable ? segment->file_size : 0);
        for (uint64_t address = segment->address; address < end; address++) {
            struct extent function;
            if (!binary_find(binary, SYMBOL_FUNCTION, address, &function))
                continue;
            address = function.start + function.size - 1;
            AUTO_FREE char *name = binary_name(binary, SYMBOL_FUNCTION, function);
            AUTO_FREE char *label = xasprintf("\n// %s:", name ? name : "");
            const char *line = strstr(source, label);
            if (!line)
                continue;
            line += strlen(label);
            AUTO_FREE char *list = strndup(line, strcspn(line, "\n"));
            judge_function(build, finder, function, name, list, &score);
        }
    }
    type_finder_destroy(finder);
    debug_info_destroy(info);
    return score;
}

static void assert_builds_are_right(const struct build *builds, size_t count)
{
    struct score all = {0};
    for (size_t i = 0; i < count; i++) {
        size_t size;
        AUTO_FREE char *bytes = compile(&builds[i], &size);
        struct binary *binary = open_bytes(bytes, size);
        struct score score = judge_binary(&builds[i], binary);
        binary_destroy(binary);
        assert_true(score.wanted && score.found >= 0.75 * score.wanted);
        all = (struct score){all.given + score.given, all.wrong + score.wrong,
                             all.wanted + score.wanted, all.found + score.found};
    }
    print_message("%u of %u types are wrong; %u of %u were found\n", all.wrong, all.given,
                  all.found, all.wanted);
    assert_true(all.wrong < 0.02 * all.given);
    assert_true(all.found >= 0.9 * all.wanted);
}

static void c_from_gcc_and_clang(void **state)
{
    static const struct build builds[] = {
        {"cases.c", "gcc -O2 -gdwarf-5", false},
        {"cases.c", "gcc -O3 -gdwarf-4 -fno-pie -no-pie", false},
        {"cases.c", "gcc -O2 -g -flto", false},
        {"cases.c", "gcc -O2 -g -fPIC -shared", false},
        {"cases.c", "gcc -O0 -g", true},
        {"cases.c", "clang -O2 -gdwarf-5", false},
        {"cases.c", "clang -Os -gdwarf-4", false},
        {"cases.c", "clang -O0 -g", true},
    };
    assert_builds_are_right(builds, ARRAY_SIZE(builds));
}

static void c_for_arm64(void **state)
{
    static const struct build builds[] = {
        {"cases.c", "aarch64-linux-gnu-gcc -O2 -g", false},
        {"cases.c", "aarch64-linux-gnu-gcc -O0 -g", true},
        {"cases.c", "clang --target=aarch64-linux-gnu -O2 -g", false},
    };
    assert_builds_are_right(builds, ARRAY_SIZE(builds));
}

static void classes_and_templates(void **state)
{
    static const struct build builds[] = {
        {"cases.cc", "g++ -O2 -g", false},
        {"cases.cc", "g++ -O2 -gdwarf-4 -flto", false},
        {"cases.cc", "clang++ -O2 -g -fstandalone-debug", false},
    };
    assert_builds_are_right(builds, ARRAY_SIZE(builds));
}

static void rust(void **state)
{
    assert_builds_are_right(&(struct build){"cases.rs", "rustc -O -g --crate-type cdylib", false},
                            1);
}

static void go(void **state)
{
    assert_builds_are_right(&(struct build){"cases.go", "go build", false}, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(c_from_gcc_and_clang),
        cmocka_unit_test(c_for_arm64),
        cmocka_unit_test(classes_and_templates),
        cmocka_unit_test(rust),
        cmocka_unit_test(go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
