#!/usr/bin/env bats
# Installing as an ordinary user, from the tarball and from a clone.

load helpers

setup() {
    # Not below the folder of bats, which only its own user may enter.
    work=$(mktemp -d)
    cd "$work" || return
    cp -R "$ALIGN_SRCDIR/tests/fixtures/llama" model
    unset MAKEFLAGS MAKELEVEL
}

teardown() {
    rm -rf "$work"
}

# Runs a shell command with a bare environment; as nobody, if we are root.
as_user() {
    local become=()
    if ((EUID == 0)); then
        chown -R nobody "$work"
        become=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
    fi
    "${become[@]}" env -i HOME="$work" PATH="$work/prefix/bin:/usr/local/bin:/usr/bin:/bin" \
        bash -e -o pipefail -c "$1"
}

# Optimizing would take most of the time, and prove nothing here.
build() {
    as_user "cd source && ./configure -q --prefix=$work/prefix --without-cuda CFLAGS=-O0 &&
        make -s -j $(nproc)"
}

installed_version() {
    prefix/bin/align-generate --version | sed -n '1s/.* //p'
}

assert_works_without_the_source() {
    rm -rf source
    echo '{"question": "What is 6 times 7?"}' >questions.jsonl
    as_user 'align-tokenize -c model --chat questions.jsonl |
        align-generate -c model --max-new-tokens 4 | align-merge -o answers.jsonl -'
    assert_equal "$(jq -r .row_type answers.jsonl | xargs)" 'receipt completion summary'
    for command in prefix/bin/*; do
        [[ -f prefix/share/man/man1/${command##*/}.1 ]]
    done
    as_user 'prefix/share/align/fetch-model --help'
    as_user 'make -f prefix/share/align/align.mk CHECKPOINTS=model TASKS=perplexity \
        perplexity.data=questions.jsonl'
    grep -q bits_per_byte results/report.md
}

@test "the tarball installs into a prefix or under DESTDIR, and uninstalls whole" {
    make -s -C "$ALIGN_BUILDDIR" dist
    version=$(sed -n 's/^PACKAGE_VERSION = //p' "$ALIGN_BUILDDIR/Makefile")
    mkdir source
    tar -xf "$ALIGN_BUILDDIR/align-$version.tar.gz" -C source --strip-components 1
    build

    as_user "make -s -C source install DESTDIR=$work/stage"
    [[ ! -e prefix ]]
    as_user 'make -s -C source install'
    diff -r prefix "stage$work/prefix"
    as_user "make -s -C source uninstall DESTDIR=$work/stage"
    assert_equal "$(find stage ! -type d)" ''
    assert_equal "$(installed_version)" "$("$ALIGN_SRCDIR/contrib/version" "$version")"
    assert_works_without_the_source
}

# Prints the objects that it had to compile.
install_after() {
    as_user "cd source && touch ../before && $1 && make -s install" >&2
    (cd source && find . -name '*.o' -newer ../before | sort | xargs)
}

assert_the_version_follows_git() {
    local commit='git -c user.name=test -c user.email=test@localhost commit -qam change'
    local clean dirty
    clean=$(installed_version)
    assert_equal "${clean#*+}" "g$(as_user 'git -C source rev-parse HEAD' | cut -c 1-12)"
    assert_equal "$(install_after true)" ''

    assert_equal "$(install_after 'echo >>README')" ./src/base/version.o
    dirty=$(installed_version)
    assert_equal "${dirty%.*}" "$clean.dirty"
    install_after 'echo >>src/base/utf8.c'
    [[ $(installed_version) == "$clean".dirty.* && $(installed_version) != "$dirty" ]]

    assert_equal "$(install_after "$commit")" ./src/base/version.o
    [[ $(installed_version) == *+g???????????? && $(installed_version) != "$clean" ]]
}

@test "a clone installs into a prefix, with the version of its commit" {
    [[ -e $ALIGN_SRCDIR/.git ]] || skip 'the source is no Git checkout'
    git clone -q --no-hardlinks "$ALIGN_SRCDIR" source
    as_user 'autoreconf --install source'
    build
    as_user 'make -s -C source install'
    assert_equal "$(as_user 'git -C source status --porcelain')" ''
    assert_the_version_follows_git
    assert_works_without_the_source
}

@test "configure names every missing library with its package" {
    mkdir no-libraries
    PKG_CONFIG_LIBDIR=no-libraries PKG_CONFIG_PATH='' run -1 "$ALIGN_SRCDIR/configure" -q
    assert_contains "$output" 'install libcjson-dev libpcre2-dev libutf8proc-dev libxxhash-dev libssl-dev'
}

@test "the files that inline xxHash compile for a debugger" {
    "$ALIGN_SRCDIR/configure" -q --without-cuda CFLAGS=-Og
    make -s src/base/digest.o src/base/map.o
}
