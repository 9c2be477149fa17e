CFLAGS ?= -O3 -Wall
HEADERS = nnmux/op.h nnmux/types.h

# nnmux refuses a library that other users can write.
MyOp.so: MyOp.c $(HEADERS)
	$(CC) $(CFLAGS) -I. -shared -fPIC MyOp.c -o $@ -lm
	chmod go-w $@

run-tests: test.c MyOp.c $(HEADERS)
	$(CC) $(CFLAGS) -I. test.c MyOp.c -o $@ -lm

test: MyOp.so run-tests
	./run-tests

clean:
	rm -f MyOp.so run-tests

.PHONY: test clean
