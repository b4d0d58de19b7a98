// Functions with C++ names, and with Rust's in both its manglings.
static volatile int total;

namespace json {
struct Parser {
    void parse(const char *) { total = 1; }
    void operator<<(int) { total = 2; }
};
template <typename T> void emit(T) { total = 3; }
}

void legacy() __asm__("_ZN6shapes4area17h0123456789abcdefE");
void legacy() { total = 4; }
void v0() __asm__("_RNvNtCs1234_6solids4cube6volume");
void v0() { total = 5; }

int main() {
    json::Parser parser;
    parser.parse("");
    parser << 1;
    json::emit(1);
    legacy();
    v0();
}
