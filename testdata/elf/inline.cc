// Built twice, once with -DMAIN, so that the linker has to drop one copy of each COMDAT group.
namespace shapes {
template <typename T> __attribute__((noinline)) T twice(T x) { return x + x; }

struct Square {
    int side;
    __attribute__((noinline)) int area() const { return side * side; }
};
}

int other(int x);

#ifdef MAIN
int main(int argc, char **) { return shapes::twice(argc) + shapes::Square{argc}.area() + other(argc) != 8; }
#else
int other(int x) { return shapes::twice(x) + shapes::Square{x}.area() + shapes::twice<long>(x); }
#endif
