package loader

// The object is little-endian only, as the list table is. The include
// directories are where Debian keeps <asm/types.h>; clang ignores a missing one.
//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -type address -type sample -type balancer_shape -type flow_stage -type ban_kind -type cookie_mode -type field -type framing -type first_action -type unknown -type sketch_shape -type refusal_shape -type meter -type action -type limit -type span_range -type list_key -output-stem xdp xdp ../bpf/cutwater.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -no-global-types -output-stem accept accept ../bpf/cookies_accept.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
