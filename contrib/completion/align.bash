# shellcheck shell=bash
# Bash completion for the align commands.  Options and their choices come from
# the command's own --help, so nothing here lists them.

# Sets $argument to what the option $1 takes according to $help, such as FILE or a|b.
_align_argument() {
    local pattern=$'\n'" {2}(-[^-], | {4})$1=([^[:space:]]+)"
    [[ $1 == --* ]] || pattern=$'\n'" {2}($1), --[a-z0-9-]+=([^[:space:]]+)"
    [[ $1 =~ ^-[a-z0-9-]+$ && $help =~ $pattern ]] && argument=${BASH_REMATCH[2]}
}

_align_options() {
    local line pattern='^ {2}(-[^-], | {4})(--[a-z0-9-]+=?)'
    while IFS= read -r line; do
        if [[ $line =~ $pattern && ${BASH_REMATCH[2]} == "$1"* ]]; then
            COMPREPLY+=("${BASH_REMATCH[2]}")
        fi
    done <<<"$help"
}

# A choice such as model:DIR goes on after its colon; one such as cuda[:N] need not.
_align_choices() {
    local choice choices
    IFS='|' read -ra choices <<<"$argument"
    for choice in "${choices[@]}"; do
        if [[ $choice == *:DIR && $1 == "${choice%DIR}"* ]]; then
            compopt -o dirnames 2>/dev/null
            return
        elif [[ $choice == *:FILE && $1 == "${choice%FILE}"* ]]; then
            compopt -o default 2>/dev/null
            return
        fi
        choice=${choice%%\[*}
        choice=${choice/:*/:}
        [[ $choice != "$1"* ]] || COMPREPLY+=("$choice")
    done
}

_align_hub_models() {
    local folder name
    local cache=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub
    for folder in "${HF_HUB_CACHE:-${HUGGINGFACE_HUB_CACHE:-$cache}}"/models--*; do
        name=${folder##*/models--}
        name=${name//--//}
        [[ ! -d $folder || $name != "$1"* ]] || COMPREPLY+=("$name")
    done
}

_align() {
    local help argument='' option='' words value
    COMPREPLY=()
    help=$(ARGP_HELP_FMT='' LC_ALL=C "${1/#\~\//$HOME/}" --help 2>/dev/null) || return

    # Not COMP_WORDS, which bash also splits at = and :.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    value=${words[-1]%.}
    if [[ $value == --*=* ]]; then
        option=${value%%=*} value=${value#*=}
    else
        option=${words[-2]}
    fi

    if ! _align_argument "$option" && [[ $value == -* ]]; then
        argument=OPTION
    fi
    case $argument in
    '' | FILE) compopt -o default 2>/dev/null ;;
    OPTION) _align_options "$value" ;;
    DIR)
        compopt -o plusdirs 2>/dev/null
        [[ $option != -c && $option != --checkpoint ]] || _align_hub_models "$value"
        ;;
    *'|'*) _align_choices "$value" ;;
    esac
    [[ ${COMPREPLY[0]-} != *[=:] ]] || compopt -o nospace 2>/dev/null
    return 0
}

complete -F _align align-tokenize align-generate align-merge align-fingerprint align-verify \
    align-bench align-serve
