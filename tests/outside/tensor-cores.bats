#!/usr/bin/env bats
# The stand-in's tensor cores against steps that Khattak and Mikaitis measured on real cards.

load ../helpers
load ../standin/standin

# replay SM CARD TYPE: prints how many of the measured results the model of that family gives.
replay() {
    xzcat "$ALIGN_TEST_DATA/tensor-cores/$2-$3.txt.xz" |
        STANDIN_SM=$1 "$ALIGN_BUILDDIR/tests/standin/measured" "${3/p/}"
}

# gives_results SM OTHER-SM CARD...: all of them, which the other family does not.
gives_results() {
    local card type
    use_standin
    for card in "${@:3}"; do
        for type in bf16 fp16; do
            need_data "tensor-cores/$card-$type.txt.xz"
            assert_equal "$(replay "$1" "$card" $type)" '5000 of 5000'
            [[ $(replay "$2" "$card" $type) == [1-4]???' of 5000' ]]
        done
    done
}

@test "the sm_86 unit gives the 20,000 measured results of Ampere and Ada" {
    gives_results 86 90 A100 Ada
}

@test "the sm_90 unit gives the 20,000 measured results of Hopper and Blackwell" {
    gives_results 90 86 H100 B200
}
