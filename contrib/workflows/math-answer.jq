# Finds the final answer in a solution, for align.jq.
#
# jq 1.8.2 miscompiles an imported module in which one function calls another at the top level
# (jqlang/jq#3570).  So in all the math-*.jq, a function has its helpers inside it.

# What the last \boxed{} holds, together with the boxes that only a comma, "and" or "or" parts from
# it; else null.  If the only box was cut off, it is "".  `braced` is that of align.jq.
def boxed(braced):
    # Of the text after a \boxed, which without braces reaches to the next dollar sign.
    def box:
        .[:2000] | ltrimstr(" ") as $text
        | if $text | startswith("{")
          then ($text | braced) as $content
              | {content: ($content // ""), is_open: ($content == null),
                 after: $text[($content | length) + 2:]}
          else {content: ([match("\\A ([^$\\n]*)").captures[0].string][0] // ""), after: .}
          end;
    def leads_on:
        .after
        | length < 60 and test("\\A(?:[\\s$,;{}]|\\\\[\\[\\]() ,;]|\\\\q?quad|\\\\text|and|or"
                               + "|\\\\?[a-zA-Z]++(?:_\\w)?\\s*=)*+\\z");
    [split("\\boxed", "\\fbox") | select(length > 1)][0] // []
    | .[1:][-20:] | map(box)
    | any(.is_open) as $is_open
    | reduce (.[] | select(.content | test("\\S"))) as $box ({};
        {contents: (if .last and (.last | leads_on) then .contents - [$box.content] else [] end
                    + [$box.content]),
         last: $box})
    | if .contents then .contents | join(", ") elif $is_open then "" else null end;

# The answer of a solution without a box: the first number that ends a line after GSM8K's "####",
# else what follows the last "answer is", else the last number or formula; else null.
def stated:
    # With its sign, dollar sign, denominator and percent sign; but no exponent.
    def number:
        "(?:[0-9]{1,3}(?:,[0-9]{3})++(?![0-9])|[0-9]++|(?<!\\.)(?=\\.[0-9]))(?:\\.[0-9]++)?"
            as $digits
        | "(?:(?<![\\w)])[-−])?(?:\\\\?\\$-?)?(?:\\\\d?frac\\{[0-9]+\\}\\{[0-9]+\\}"
          + "|(?<![\\w^])(?<!\\^\\{)\($digits)(?:(?: [0-9]++)?/[0-9]++)?%?)";
    # A dollar sign before a digit may be money, so its partner must follow no space.
    def formula:
        "(?:\\\\.|[^$\\n\\\\])++" as $inline
        | "\\$\\$[^$]++\\$\\$|\\\\\\[[\\s\\S]+?\\\\\\]|\\\\\\(.+?\\\\\\)"
          + "|(?<![0-9\\\\])\\$(?:(?![0-9])\($inline)|\($inline)(?<! ))\\$(?![0-9])";
    def quantities:
        "(?:\(formula))(?:\\s*(?:,? ?and|,? ?or|,)\\s*(?:\(formula)))*|\(number)(?: or \(number))*";
    def is_variable: test("\\A(?:\\$|\\\\\\()\\s*[a-z]\\s*(?:\\$|\\\\\\))\\z");
    def found($pattern): match($pattern).captures[0].string;

    def marked: split("####")[1:21][][:100] | found("\\A *(\(number))\\.? *(?:\\n|\\z)");
    def announced:
        found("\\A(?s:.*)(?i:final answer|answer is|answer\\**:)[^0-9$\\\\.]{0,50}?"
              + "((?>\(quantities)))(?! *[-+*/×=] *[0-9$(])");
    def last_quantity: [match(quantities; "g").string | select(is_variable | not)] | last;
    [marked][0] // (.[-2000:] | announced // last_quantity);
