#!/usr/bin/env bats
# The stand-in driver proves something only if it catches faults.  These are planted ones.
# A result of -1 is poison.

load helpers
load standin/standin

setup() {
    use_standin
    PATH=$ALIGN_BUILDDIR/tests/standin:$PATH
}

# gives 'CASE [N]' WORD...: the case ends well and prints the words.
gives() {
    local words
    read -ra words <<<"$1"
    run -0 planted "${words[@]}"
    assert_equal "${lines[*]}" "${*:2}"
}

# is_caught MESSAGE CASE [N]
is_caught() {
    run -99 planted "${@:2}"
    assert_contains "$output" "$1"
}

# is_refused ERROR CASE [N]
is_refused() {
    run -1 planted "${@:2}"
    assert_equal "${lines[-1]}" "CUDA_ERROR_$1"
}

@test "new device memory is poison, and a kernel can write all of it" {
    gives 'read_word 62' -1
    gives 'write_word 62' -1
    gives 'write_word 0' 7
}

@test "a write one word outside an allocation is caught" {
    local word
    for word in 63 -1; do
        run ! planted write_word "$word"
        [[ $output =~ "write_word wrote just outside"|AddressSanitizer ]]
    done
}

@test "an access further outside names the kernel, the thread and the byte" {
    is_caught 'read_word, block (0, 0, 0), thread (0, 0, 0): the device touched byte 256 of an allocation of 252' \
        read_word 64
    is_caught 'byte -400000 of' write_word -100000
    is_caught 'not within one device allocation' long_fill 253
}

@test "an access past shared memory is caught" {
    gives 'write_shared 255' -1
    is_caught 'past shared memory' write_shared 256
}

@test "a misaligned vector load is caught" {
    gives 'read_four 4' -1
    is_caught misaligned read_four 2
}

@test "the host cannot read device memory, nor the device the host's" {
    is_caught 'the host touched device memory' host_read
    is_caught 'is given a host address, at byte 0 ' host_pointer
    is_caught 'is given a host address, at byte 24 ' nested_host_pointer
}

@test "integers are not taken for a pointer, whatever their bits" {
    gives spell_host_address 7
}

@test "a missing barrier reads poison in one order of the threads" {
    STANDIN_ORDER=forward gives 'hand_over 0' -1
    STANDIN_ORDER=reverse gives 'hand_over 0' 7
    STANDIN_ORDER=forward gives 'hand_over 1' 7
}

@test "threads that part ways at a barrier or a shuffle are caught" {
    is_caught 'different barriers' split_barrier
    is_caught 'lanes 0xffff of 0xffffffff wait' split_shuffle
}

@test "an asynchronous copy to shared memory lands only when its group is waited for" {
    gives 'copy_in_groups 0' -1
    gives 'copy_in_groups 1' 7
}

@test "ldmatrix and mma multiply two matrices" {
    gives multiply 0
}

@test "queued work runs only at a wait, unless it is asked to be eager" {
    gives read_before_waiting 0 7
    gives reuse_before_waiting 8
    STANDIN_EAGER=1 gives read_before_waiting 7 7
    is_caught 'which is in no allocation' free_before_waiting
}

@test "a capture records work without running it, and forbids waiting and allocating" {
    gives 'capture 0' -1 7
    is_refused STREAM_CAPTURE_INVALIDATED capture 1
    is_refused STREAM_CAPTURE_INVALIDATED capture 2
}

@test "a launch keeps to its bounds and to the shared memory that it asked for" {
    is_refused INVALID_VALUE threads 96
    is_refused INVALID_VALUE threads 0
    gives 'shared_bytes 49152' -1
    is_refused INVALID_VALUE shared_bytes 49153
}

@test "only an sm_90 overlaps kernels, and each thread must then wait for the earlier ones" {
    is_refused NOT_SUPPORTED overlap
    STANDIN_SM=90 is_caught 'without waiting' overlap
}

@test "a thread needs a context, and nothing outlives one" {
    is_refused INVALID_CONTEXT other_thread
    is_caught '2 allocations and' leak
}

@test "a card cannot use another's memory, stream or graph" {
    export STANDIN_DEVICES=2
    is_caught 'write_word, block (0, 0, 0), thread (0, 0, 0): card 1 uses memory of card 0' foreign_memory
    is_caught 'card 1 uses memory of card 0' foreign_fill
    is_caught 'card 1 uses memory of card 0' foreign_free
    is_caught 'card 1 uses memory of card 0' foreign_pinned
    is_caught 'CUstream_st of card 0 is used outside' foreign_stream
    is_caught 'CUgraphExec_st of card 0 is used outside' foreign_graph
}

@test "a card gets what another wrote only if it waits for that one's event" {
    STANDIN_DEVICES=2 gives 'between_cards 1' 7
    STANDIN_DEVICES=2 gives 'between_cards 0' -1
    is_refused INVALID_DEVICE between_cards 1
}

@test "any call can be made to fail" {
    STANDIN_FAIL=cuMemAlloc_v2 is_refused OUT_OF_MEMORY write_word
    STANDIN_FAIL=cuStreamSynchronize:2 is_refused LAUNCH_FAILED capture
    assert_equal "${lines[0]}" -1
}
