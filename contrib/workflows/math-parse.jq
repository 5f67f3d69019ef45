# From an answer in LaTeX or plain text to tokens, and from those to a tree, for align.jq.

# A list of {number}, {letter} and {word}, and of strings for operators and commands, each in one
# spelling.  Words, and letters that stood in \text{}, have `is_text`.
def tokens:
    def spellings:
        {"\\dfrac": "\\frac", "\\tfrac": "\\frac", "\\cfrac": "\\frac", "\\dbinom": "\\binom",
         "\\cdot": "*", "\\times": "*", "×": "*", "·": "*", "\\div": "/", "÷": "/", "−": "-",
         "**": "^", "²": ["^", {"number": "2"}], "³": ["^", {"number": "3"}], "√": "\\sqrt",
         "π": "\\pi", "∞": "\\infty", "inf": "\\infty", "infinity": "\\infty", "±": "\\pm",
         "\\leq": "\\le", "<=": "\\le", "≤": "\\le", "\\geq": "\\ge", ">=": "\\ge", "≥": "\\ge",
         "\\lt": "<", "\\gt": ">", "\\neq": "\\ne", "≠": "\\ne", "≈": "\\approx", "∈": "\\in",
         "∪": "\\cup", "\\lbrace": "\\{", "\\rbrace": "\\}", "\\langle": "(", "\\rangle": ")",
         "\\lvert": "|", "\\rvert": "|", "\\mathbb{R}": ["(", "-", "\\infty", ",", "\\infty", ")"],
         "\\emptyset": ["\\{", "\\}"], "\\varnothing": ["\\{", "\\}"],
         "and": ",", "or": ",", ";": ",", "\\%": "%", "percent": "%", "€": "\\$", "£": "\\$",
         "\\circ": "°", "\\degree": "°", "degree": "°", "degrees": "°", "deg": "°",
         "hundred": ["*", {"number": "100"}], "thousand": ["*", {"number": "1000"}],
         "million": ["*", {"number": "1000000"}], "billion": ["*", {"number": "1000000000"}]};

    def text: "\\\\(?:text[a-z]*|mbox|math(?:rm|it|sf)|operatorname)\\s*";
    def ordinal: "\(text)\\{(?:st|nd|rd|th)\\}";
    def layout:
        "\\\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad|boldsymbol|(?:math)?bf|rm"
        + "|underline|color\\{\\w+\\})(?![a-zA-Z])(?:\\.(?![0-9]))?|\\\\[ ,;:!()\\[\\]]|[$~]"
        + "|\\[[0-9.]+(?:pt|e[mx]|mm)\\]|\\A\\s*\\\\approx"
        + "|\\^(?:\(ordinal)|\\{\(ordinal)\\})|(?:(?<=1)st|(?<=2)nd|(?<=3)rd|(?<=[0-9])th)\\b";
    # Where there are brackets, (12,102) is a pair.  2e-1 is a difference, and 2e-01 a number.
    def number:
        if test("(?<!\\\\)[(\\[]|\\\\\\{|\\\\langle") then "" else "|," end
        | "[0-9]++(?:\\.[0-9]++[eE][-+]?|E[-+]?|e[-+](?=0)|e)[0-9]+"
          + "|(?<![0-9],)[1-9][0-9]{0,2}(?:(?:,\\\\!\\s*|\\{,\\}|\\\\[, ]| \(.))[0-9]{3})+"
          + "(?!,?[0-9])(?:\\.[0-9]*)?|[0-9]+(?:\\.[0-9]*)?|\\.[0-9]+";
    def pattern:
        "(?<text>\(text)\\{(?<inside>[^{}]*)\\})|(?<layout>\(layout)|\(text))"
        + "|(?<circ>\\^\\s*(?:\\\\circ|\\{\\s*\\\\circ\\s*\\}))"
        + "|(?<begin>\\\\begin\\{(?:[pb]?matrix|array\\}\\{[lcr]+)\\})"
        + "|(?<end>\\\\end\\{(?:[pb]?matrix|array)\\})"
        + "|(?<number>\(number))|(?<letters>[a-zA-Z]+)"
        + "|\\\\mathbb\\{R\\}|\\\\[a-zA-Z]+|\\\\.|[<>]=|\\*\\*|\\S";

    def number_tokens:
        def digits: {number: (explode | map(select(. == 46 or . >= 48 and . <= 57)) | implode)};
        (ascii_downcase | split("e")) as [$digits, $power]
        | if $power == null then digits
          else "{", ($digits | digits), "*", {number: "10"}, "^",
               ($power | (.[:1] | select(. == "-")), digits), "}"
          end;
    # Outside \text{}, up to three letters, or a run like abcd, are as many variables.  Words that
    # change a value are left for the parser to refuse, so that they do not pass for units.
    def letter_tokens($is_text):
        def is_run: explode | max - min == length - 1 and length == (unique | length);
        if test("^(?:pi|sqrt|sin|cos|tan|cot|csc|ln|log|exp)$") then "\\" + .
        elif test("^(?:not|most|least|plus|minus|half|halves|(?:third|fourth|fifth|tenth)s?)$")
        then .
        elif length > 3 and (is_run | not) or length > 1 and $is_text
             or test("^(?:[cmk]m|kg|ft|lbs?|oz|mph|min|sec|sq|[yY]es|[nN]o|[oO]dd)$")
        then {word: ascii_downcase, is_text: true}
        else {letter: split("")[]} + if $is_text then {$is_text} else {} end
        end;
    def scan_tokens($is_text):
        match(pattern; "g")
        | [.captures[] | select(.string)] as [{name: $kind}, {string: $inside}]
        | .string
        | if $kind == "text" then $inside // "" | scan_tokens(true)
          elif $kind == "layout" then empty
          elif $kind == "circ" then "°"
          elif $kind == "begin" or $kind == "end" then "\\" + $kind
          elif $kind == "number" then number_tokens
          elif spellings[.] then spellings[.] | arrays[] // .
          elif $kind == "letters" then letter_tokens($is_text)
          else .
          end;

    # ", and" is one comma, and the dots of "sq. ft." and at the end mean nothing.
    reduce scan_tokens(false) as $token ([];
        if $token == "," and .[-1] == "," or $token == "." and any(.[-1] | objects; .word) then .
        else . + [$token]
        end)
    | if .[-1] == "." then .[:-1] else . end;

# The tree of a list of tokens: {op, args}, with tokens as its leaves.  It fails on what is no
# formula.  The parser's state is {rest, last, tree}: the tokens that are left, the one before them,
# and the tree of what was read last.
def tree:
    def next: .rest[0];
    def peek($n): (.rest[$n] | objects) // {};
    def skip: .last = next | .rest |= .[1:];
    def expect($token): if next == $token then skip else error("no \($token)") end;
    def wrap($op): .tree = {$op, args: [.tree]};
    def gather($op): .tree = {$op, args: .tree};
    def joined($op; right): .tree as $left | right | .tree = {$op, args: [$left, .tree]};
    def separated($mark; part):
        part | .tree = [.tree]
        | until(next != $mark; .tree as $parts | skip | part | .tree = $parts + [.tree]);

    def is_in($list): . as $token | $list | index([$token]) != null;
    def is_whole: .number | . and (contains(".") | not);
    def is_function:
        is_in(["\\sin", "\\cos", "\\tan", "\\cot", "\\sec", "\\csc", "\\arcsin", "\\arccos",
               "\\arctan", "\\ln", "\\log", "\\exp"]);
    def is_symbol:
        is_in(["\\pi", "\\infty", "\\alpha", "\\beta", "\\gamma", "\\delta", "\\theta", "\\lambda",
               "\\mu", "\\rho", "\\sigma", "\\tau", "\\phi", "\\varphi", "\\psi", "\\omega"]);
    def is_unit: .word or .is_text and (.letter | test("[mgshlLNJKFCVW]"));

    # How tightly the next operator holds its left side.  Factors that stand beside each other hold
    # tightest, but for a function: \sin 2x \cos x is a product of two.
    def grip:
        . as {$last, $in_bars} | next
        | if type == "object"
          then if .number and ($last | is_in([")", "}", "\\pi"]) | not) then 0 else 5 end
          elif is_in(["=", "\\approx", "\\in", "\\ne", "<", ">", "\\le", "\\ge"]) then 1
          elif is_in(["\\cup", "\\over", ":"]) then 2
          elif is_in(["+", "-", "\\pm", "\\mp"]) then 3
          elif . == "*" or . == "/" or is_function then 4
          elif is_in(["(", "[", "{", "\\frac", "\\binom", "\\sqrt", "\\begin"]) or is_symbol then 5
          elif . == "|" and ($in_bars | not) then 5
          else 0
          end;

    # \frac12 has two arguments.
    def split_digits:
        peek(0).number as $digits
        | if ($digits | length) < 2 then .
          else .rest = [{number: ($digits[:1], $digits[1:])}] + .rest[1:]
          end;
    # 0.1\overline{6} is 0.1 + 6 / 90.
    def repeating_digits:
        .tree.args as [$start, $digits]
        | ("9" * ($digits.number | length) + "0" * ($start.number | split(".")[1] | length)) as $by
        | .tree = {op: "+", args: [$start, {op: "/", args: [$digits, {number: $by}]}]};
    # 1\frac{4}{5} is a sum, and 2\frac{x}{5} a product.
    def mixed_number: if all(.tree.args[1].args[]; is_whole) then .tree.op = "+" else . end;
    # x_{n+1} is a variable of its own.
    def as_name: .tree |= {letter: ([.. | strings] | join(" "))};
    # A unit's `name` or `power`, or a number's `base`.
    def unit($unit): .tree = {op: "unit", args: [.tree], $unit};

    # Reads on while the operators hold at least as tightly as $floor.
    def expression($floor):
        def list: separated(","; expression(1));
        def group:
            list | expect("}") | if (.tree | length) == 1 then .tree |= .[0] else gather("set") end;
        def brackets($open):
            list | next as $close | if $close == "]" then skip else expect(")") end
            | gather($open + $close);
        def set: if next == "\\}" then .tree = [] else list end | expect("\\}") | gather("set");
        def bars: .in_bars = true | expression(3) | .in_bars = false | expect("|") | wrap("abs");
        def row:
            if next == "\\end" then .tree = null
            else separated("&"; expression(3)) | gather("row")
            end;
        def matrix: separated("\\\\"; row) | expect("\\end") | .tree -= [null] | gather("matrix");

        def primary:
            def script($mark): if next == $mark then skip | primary else .tree = null end;
            def root:
                if next == "[" then primary else .tree = {number: "2"} end
                | joined("root"; primary);
            def application($name):
                script("_") | .tree as $base | script("^") | .tree as $power
                | if next == "(" then primary else expression(5) end
                | if $base then .tree = {op: "log", args: [.tree, $base]} else wrap($name) end
                | if $power == null then .
                  elif $power == {op: "negate", args: [{number: "1"}]}
                  then .tree.op = "\\arc" + $name[1:]
                  else .tree = {op: "^", args: [.tree, $power]}
                  end;
            next as $token | skip
            | if $token | type == "object" then .tree = $token
              elif $token == "{" then group
              elif $token == "(" or $token == "[" then brackets($token)
              elif $token == "\\{" then set
              elif $token == "|" then bars
              elif $token == "\\begin" then matrix
              elif $token == "\\frac" then split_digits | primary | joined("/"; primary)
              elif $token == "\\binom" then split_digits | primary | joined("binomial"; primary)
              elif $token == "\\sqrt" then root
              elif $token == "+" then expression(6)
              elif $token == "-" then expression(6) | wrap("negate")
              elif $token == "\\pm" or $token == "\\mp"
              then .tree = {number: "0"} | joined($token; expression(4))
              elif $token == "\\$" then expression(6) | unit({name: "dollar"})
              elif $token | is_symbol then .tree = {letter: $token}
              elif $token | is_function then application($token)
              else error("unexpected \($token)")
              end;

        def script_unit($key):
            .tree as $value | skip | primary | .tree.number as $number
            | .tree = $value | unit({($key): ($number // error("no \($key)"))});
        def suffix:
            next as $token
            | if $token == "^" and .tree.unit.name then script_unit("power")
              elif $token == "^" then skip | joined("^"; primary)
              elif $token == "_" and .tree.number then script_unit("base")
              elif $token == "_" then skip | joined("_"; primary) | as_name
              elif $token == "!" or $token == "%" then skip | wrap($token)
              elif $token == "°" then skip | unit({name: "degree"})
              elif $token == "\\$" then skip | unit({name: "dollar"})
              elif $token == "/" and .tree.unit and (peek(1) | is_unit) then skip
              elif (peek(0) | is_unit) and (.tree.word | not)
              then skip | unit({name: ($token.word // $token.letter)})
              elif $token == "\\overline" then skip | joined("+"; primary) | repeating_digits
              elif .tree | is_whole | not then null
              elif $token == "\\frac" then joined("beside"; primary) | mixed_number
              elif peek(0).number and .rest[1] == "/"
              then joined("beside"; primary | skip | joined("/"; primary)) | mixed_number
              else null
              end;
        def suffixes: suffix as $state | if $state then $state | suffixes else . end;
        def operators:
            grip as $grip | next as $op
            | if $grip < $floor then .
              elif $grip == 5 or ($op | is_function)
              then joined("beside"; expression(6)) | operators
              else skip | joined($op; expression([2, 3, 4, 6][$grip - 1])) | operators
              end;

        primary | suffixes | operators;

    def whole:
        {rest: .} | separated(","; expression(1))
        | if .rest == [] then {op: "list", args: .tree} else error("unexpected \(next)") end;
    # Whatever cannot be read before the last "=" passes for a name, as in \angle A = 30.
    def with_name:
        (indices(["="]) | last) as $at
        | if $at and all(.[:$at][]; . != ",") then [{letter: (.[:$at] | tojson)}] + .[$at:]
          else .
          end;

    [whole?][0] // (with_name | whole);
