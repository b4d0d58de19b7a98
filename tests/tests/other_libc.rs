//! A library that needs no libc can be loaded by either, and only glibc tells its initializer of the environment.

use elftrace_tests::Scratch;

#[test]
fn a_rewritten_library_traces_under_glibc_and_stays_off_under_musl() {
    let scratch = Scratch::default();
    scratch.write("triple.c", "int triple(int n) { return 3 * n + n / 7; }");
    scratch.write("main.c", "int triple(int); int main(void) { return triple(2) != 6; }");
    scratch.ok("gcc -O2 -shared -fPIC -nostdlib triple.c -o libtriple.so && elftrace rewrite --all libtriple.so");
    for (compiler, traces) in [("musl-gcc", false), ("gcc", true)] {
        scratch.ok(&format!("{compiler} main.c ./libtriple.so -o main && ./main && ELFTRACE_FILTER=/dev/null ./main"));
        assert_eq!(scratch.path("elftrace.data").exists(), traces, "{compiler}");
    }
}
