# How each sample was made, with Debian 12's gcc 12, clang 14, binutils 2.40 and lld 14.
# Other versions give other bytes, so after `make -B`, update golden/ with `INSTA_UPDATE=always cargo test`.

FLAGS = -O2 -fno-ident
# Without padding between segments, a linked sample is half the size.
SMALL = -Wl,-z,noseparate-code

all: fentry-pic.o mcount.o mcount-clang.o nop-mcount.o patchable.o inline.o libshapes.a \
	mcount-pie fentry-stripped libpatchable.so aarch64.o i386.o

fentry-pic.o: shapes.c
	gcc $(FLAGS) -pg -mfentry -fPIC -fcf-protection -c $< -o $@
mcount.o: shapes.c
	gcc $(FLAGS) -pg -fno-pie -c $< -o $@
mcount-clang.o: shapes.c
	clang $(FLAGS) -pg -ffunction-sections -c $< -o $@
nop-mcount.o: shapes.c
	gcc $(FLAGS) -pg -mfentry -mnop-mcount -mrecord-mcount -fno-pie -c $< -o $@
patchable.o: shapes.c
	gcc $(FLAGS) -fpatchable-function-entry=7,5 -c $< -o $@
inline.o: inline.cc
	g++ $(FLAGS) -fpatchable-function-entry=5 -c $< -o $@
libshapes.a: mcount.o inline.o
	rm -f $@ && ar rcsD $@ $^
mcount-pie: shapes.c
	gcc $(FLAGS) $(SMALL) -pg $< -o $@
fentry-stripped: shapes.c
	gcc $(FLAGS) $(SMALL) -pg -mfentry -fno-pie -no-pie -s $< -o $@
libpatchable.so: inline.cc
	clang $(FLAGS) -fpatchable-function-entry=5 -fPIC -shared -fuse-ld=lld $< -o $@
aarch64.o: inline.cc
	clang $(FLAGS) --target=aarch64-linux-gnu -pg -c $< -o $@
i386.o: inline.cc
	clang $(FLAGS) --target=i386-linux-gnu -pg -c $< -o $@
