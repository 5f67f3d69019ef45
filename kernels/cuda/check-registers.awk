# Holds every kernel against an A10G (sm_86).  Reads their PTX, for the threads of a block and the
# blocks that are meant to share a multiprocessor, and then what `ptxas --verbose` said of it.
# Shared memory is all dynamic, and tests/unit/cuda_fit.c checks that.

BEGIN {
    REGISTERS = 65536 # of a multiprocessor, given out to a warp in steps of 256
    THREADS = 1536
}

function fault(kernel, what) {
    print kernel " does not fit an A10G: " what
    n_faults++
}

/\.entry / {
    kernel = $0
    sub(/\(.*/, "", kernel)
    sub(/.* /, "", kernel)
    blocks[kernel] = 1
    n_kernels++
}

$1 == ".maxntid" { threads[kernel] = $2 + 0 }
$1 == ".minnctapersm" { blocks[kernel] = $2 + 0 }

/Compiling entry function/ {
    split($0, quoted, "'")
    kernel = quoted[4] == "sm_86" ? quoted[2] : ""
}

/ [1-9][0-9]* bytes (stack frame|spill)/ { fault(kernel, "it uses local memory") }
/ [1-9][0-9]* bytes smem/ { fault(kernel, "it has static shared memory") }

match($0, /Used [0-9]+ registers/) { registers[kernel] = substr($0, RSTART + 5) + 0 }

END {
    for (kernel in blocks) {
        n_threads = threads[kernel] * blocks[kernel]
        if (!n_threads || !registers[kernel])
            fault(kernel, "its threads or registers are not known")
        else if (n_threads > THREADS || n_threads * 8 * int((registers[kernel] + 7) / 8) > REGISTERS)
            fault(kernel, n_threads " threads of " registers[kernel] " registers")
    }
    print n_kernels + 0 " kernels were held against an A10G"
    exit n_faults > 0 || !n_kernels
}
