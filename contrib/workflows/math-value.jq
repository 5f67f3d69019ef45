# What the trees of math-parse.jq are worth, for align.jq.
#
# A number is {re, im}, in doubles.  One that is rational also has `top` and `bottom`, its numerator
# and denominator modulo a prime, which tell 2^99 from 2^99 + 1.  A value is one of
#
#     {samples}         a formula's number, or if it has variables, its numbers at three points.
#                       A plain decimal keeps its `digits`, and 5% has 5 in `percent`.
#     {shape, items}    a "list", "set", "union", "matrix" or "row", or what brackets like "(]" hold
#     {sides, marks}    an equation or inequality.  If it solves for something, that is `subject`,
#                       and `solution` is its value or interval.

# The value of a tree.  It fails on what has none, like 1/0.  $prime is below 2^26, so that a sum of
# two products is exact.
def of_tree($prime):
    ## Numbers

    def real($re): {$re, im: 0};
    def whole($n): {re: $n, im: 0, top: ($n % $prime), bottom: 1};
    def pi: 1 | atan * 4;
    def size: hypot(.re; .im);
    def as_real: if (.im | fabs) <= 1e-12 * size then .re else error("not real") end;
    # The integer that it is, else null.
    def as_whole:
        (.re | round) as $n
        | if .top and size < 1e15 and (.top - $n % $prime * .bottom) % $prime == 0 then $n
          else null
          end;
    def decimal:
        def residue: reduce explode[] as $code (0; (10 * . + $code - 48) % $prime);
        split(".") as [$integer, $fraction]
        | real("0\($integer).\($fraction // "")0" | tonumber + 0)
          + {top: ($integer + $fraction | residue),
             bottom: ("1" + "0" * ($fraction | length) | residue)};
    def with_ratio($a; $b; top; bottom):
        if $a.top and $b.top then . + {top: (top % $prime), bottom: (bottom % $prime)} else . end;

    def negative: {re: (0 - .re), im: (0 - .im), top: (.top | if . then 0 - . else . end), bottom};
    def plus($b):
        def sum($x; $y): if ($x + $y | fabs) < 4e-15 * ($x | fabs) then 0 else $x + $y end;
        . as $a | {re: sum(.re; $b.re), im: sum(.im; $b.im)}
        | with_ratio($a; $b; $a.top * $b.bottom + $b.top * $a.bottom; $a.bottom * $b.bottom);
    def times($b):
        . as $a
        | if .im == 0 and $b.im == 0 then real(.re * $b.re)
          else {re: (.re * $b.re - .im * $b.im), im: (.re * $b.im + .im * $b.re)}
          end
        | with_ratio($a; $b; $a.top * $b.top; $a.bottom * $b.bottom);
    def inverse:
        if size == 0 then error("division by zero")
        elif .im == 0 then real(1 / .re) + {top: .bottom, bottom: .top}
        else {re: (.re / size / size), im: (0 - .im / size / size)}
        end;
    def over($b): times($b | inverse);

    def exponential:
        if (.re | fabs) > 700 then error("out of range")
        else {re: ((.re | exp) * (.im | cos)), im: ((.re | exp) * (.im | sin))}
        end;
    # Adding 0 makes 0 of -0, whose angle would be -pi.
    def logarithm:
        if size > 0 then {re: (size | log), im: atan2(.im + 0; .re)} else error("log of 0") end;
    def whole_power($n):
        if $n < 0 then inverse | whole_power(0 - $n)
        elif $n == 0 then whole(1)
        else (if $n % 2 == 1 then . else whole(1) end) as $odd
            | times(.) | whole_power($n / 2 | floor) | times($odd)
        end;
    def power($exponent):
        if $exponent | as_whole then whole_power($exponent | as_whole)
        elif size == 0 and $exponent.re > 0 then .
        else logarithm | times($exponent) | exponential
        end;
    def root($index):
        if .re < 0 and .im == 0 and ($index | as_whole // 0) % 2 == 1
        then negative | root($index) | negative
        else power($index | inverse)
        end;
    # The product of $k numbers, from this one down.
    def falling($k):
        if $k == null or $k < 0 or $k > 200 then error("out of range") else . end
        | . as $n | reduce range($k) as $i (whole(1); times($n | plus(whole(0 - $i))));
    def factorial: if as_whole then falling(as_whole) else real(as_real + 1 | tgamma) end;
    def circular($name):
        [as_real | sin, cos | real(if fabs < 1e-14 then 0 else . end)] as [$sin, $cos]
        | {"\\sin": [$sin], "\\cos": [$cos], "\\tan": [$sin, $cos], "\\cot": [$cos, $sin],
           "\\sec": [whole(1), $cos], "\\csc": [whole(1), $sin]}[$name] // error("no \($name)")
        | .[1] as $by | .[0] | over($by // whole(1));

    # $op on a list of one or two numbers.
    def apply($op):
        .[1] as $b | .[0]
        | if $op == "+" then plus($b)
          elif $op == "-" then plus($b | negative)
          elif $op == "*" or $op == "beside" then times($b)
          elif $op == "/" or $op == ":" or $op == "\\over" then over($b)
          elif $op == "negate" then negative
          elif $op == "^" then power($b)
          elif $op == "root" then . as $index | $b | root($index)
          elif $op == "%" then over(whole(100))
          elif $op == "!" then factorial
          elif $op == "binomial" then falling($b | as_whole) | over($b | factorial)
          elif $op == "abs" then if .im != 0 then real(size) elif .re < 0 then negative else . end
          elif $op == "\\exp" then exponential
          elif $op == "\\ln" then logarithm
          elif $op == "log" or $op == "\\log" then logarithm | over($b // whole(10) | logarithm)
          elif $op == "\\arcsin" then real(as_real | asin)
          elif $op == "\\arccos" then real(as_real | acos)
          elif $op == "\\arctan" then real(as_real | atan)
          else circular($op)
          end;

    ## Formulas

    def constant: {samples: [.]};
    def is_constant: .samples | length == 1;
    def infinity: real(pi * 1e100) | constant;
    # A name's three numbers are scattered by its letters.  They are of both signs.
    def variable:
        reduce explode[] as $code (7; (. * 1009 + $code) % $prime | . * . % $prime)
        | [., . * . % $prime, (. + 1) * . % $prime] as $hashes
        | {samples: [range(3) as $i | whole($hashes[$i] % 700000 + 200000) | over(whole(1000003))
                     | if $i == 1 or $i == 2 and $hashes[0] % 2 == 0 then negative else . end]};
    def leaf:
        if .number then (.number | decimal | constant) + {digits: .number}
        elif .letter == "\\pi" then real(pi) | constant
        elif .letter == "\\infty" then infinity
        elif .letter == "e" then real(1 | exp) | constant
        elif .letter == "i" then {re: 0, im: 1} | constant
        else .letter // .word | variable
        end;
    # $op on a list of values.  A matrix can be scaled.
    def formula($op):
        if all(.samples) then
            {samples: [range(map(.samples | length) | max) as $i
                       | map(.samples | .[$i] // .[0]) | apply($op)]}
        elif (.[-1].shape | IN("matrix", "row")) and ($op | IN("*", "beside", "negate"))
        then .[:-1] as $factor | .[-1] | .items |= map($factor + [.] | formula($op))
        else error("\($op) of no number")
        end;
    def negated:
        ([.] | formula("negate"))
        + {digits, in_degrees, percent: (.percent | if . then negated else . end)};
    def in_radians: if .in_degrees then [., (real(pi / 180) | constant)] | formula("*") else . end;

    ## Equations and inequalities

    # A tree like x or f(2).
    def is_symbol:
        .letter or .word or .op == "beside" and .args[0].letter and .args[1].op == "()";
    # A tree that names a quantity, as x, a^2 + b and \sin x do, and 2x does not.
    def is_name:
        is_symbol or .op == "^" and (.args[0] | is_name)
        or .op and .op != "^" and all(.args[]; is_name);

    def solved_equation:
        .sides[0] as $left | .sides[-1] as $right
        | if $right.is_symbol and ($right | is_constant | not) and ($left | is_constant)
          then .subject = $right | .solution = $left
          elif $left.is_name or ($left | is_constant) or (.sides | length) > 2
          then .subject = $left | .solution = $right
          else .
          end;
    # Of a < x, x < b or a < x < b.
    def solved_inequality:
        (if (.sides | length) > 2 then .
         elif .sides[0] | is_constant then {sides: (.sides + [infinity]), marks: (.marks + ["<"])}
         else {sides: ([infinity | negated] + .sides), marks: (["<"] + .marks)}
         end) as {sides: [$low, $subject, $high, $more], marks: [$first, $second]}
        | if $subject.is_symbol and $more == null and all($low, $high; is_constant) then
              .subject = $subject
              | .solution = {shape: ({"<": "(", "\\le": "["}[$first]
                                     + {"<": ")", "\\le": "]"}[$second]),
                             items: [$low, $high]}
          else .
          end;
    # The difference of two sides, scaled so that all multiples of a relation have the same one.
    def balance:
        (.sides | formula("-").samples | select(length > 1)) as $samples
        | (if .marks == ["="] then $samples[0] else $samples[:1] | apply("abs") end) as $scale
        | {samples: ($samples | map(over($scale)))};
    # Inequalities are turned to rise.  After a value, "\approx 0.33" adds nothing.
    def relation:
        if .marks[-1] == "\\approx" and (.sides[-2] | is_constant) then map_values(.[:-1])
        else .
        end
        | if .marks - [">", "\\ge"] == []
          then map_values(reverse) | .marks |= map({">": "<", "\\ge": "\\le"}[.])
          else .marks |= map({"\\approx": "=", "\\in": "="}[.] // .)
          end
        | if .marks == [] then .sides[0]
          elif .marks - ["="] == [] then solved_equation
          elif .marks - ["<", "\\le"] == [] then solved_inequality
          else .
          end
        | if (.marks | length) == 1 then .balance = [balance?][0] else . end;

    ## Trees

    def is_relation: .op | IN("=", "\\approx", "\\in", "\\ne", "<", ">", "\\le", "\\ge");
    def collection($op):
        if ($op == "()" or $op == "[]") and length == 1 then .[0]
        elif $op == "[]" and length > 2 then {shape: "()", items: .}
        elif $op == "matrix" and all(.items | length == 1) then {shape: $op, items: map(.items[0])}
        elif $op == "\\cup"
        then {shape: "union", items: map(if .shape == "union" then .items[] else . end)}
        else {shape: $op, items: .}
        end;
    # $signs says what \pm and \mp stand for.
    def evaluate($signs):
        def side: evaluate($signs) + {is_name: is_name, is_symbol: is_symbol};
        def chain:
            if is_relation | not then {sides: [side], marks: []}
            else . as {$op, args: [$left, $right]}
                | $left | chain | .sides += [$right | side] | .marks += [$op]
            end;
        . as {$op, $unit}
        | if $op == null then leaf
          elif is_relation then chain | relation
          else .args | map(evaluate($signs))
              | if $op == "unit" then .[0] + {in_degrees: ($unit.name == "degree")}
                elif $op == "negate" then .[0] | negated
                elif $op == "%" then formula($op) + {percent: .[0]}
                elif $signs[$op] then formula($signs[$op])
                elif $op | IN("()", "(]", "[)", "[]", "set", "matrix", "row", "\\cup")
                then collection($op)
                elif $op | startswith("\\") then map(in_radians) | formula($op)
                else formula($op)
                end
          end;
    def members:
        def has_signs: .op == "\\pm" or .op == "\\mp" or any(.args // [] | .[]; has_signs);
        .args | map(evaluate({"\\pm": "+", "\\mp": "-"}),
                    (select(has_signs) | evaluate({"\\pm": "-", "\\mp": "+"})));

    if (.args | map(.op)) == ["set"] then {shape: "set", items: (.args[0] | members)}
    else members | if length == 1 then .[0] else {shape: "list", items: .} end
    end;
