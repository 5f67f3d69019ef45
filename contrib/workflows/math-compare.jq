# When two answers are the same, for align.jq.  math-value.jq describes the values.

# Whether the value $answer is $gold.
def same_value($gold; $answer; $prime):
    def same($a; $b): same_value($a; $b; $prime);

    # Where a double overflows, the residues decide alone.
    def same_number($a; $b):
        def is_near($share):
            hypot($a.re - $b.re; $a.im - $b.im) <= $share * hypot($a.re; $a.im);
        all($a, $b; hypot(.re; .im) | . < 1e308 and (isnan | not)) as $is_finite
        | if $a.top and $b.top
          then ($a.top * $b.bottom - $b.top * $a.bottom) % $prime == 0
               and (is_near(1e-6) or ($is_finite | not))
          else $is_finite and is_near(1e-12)
          end;
    # A decimal of six places or more, and four digits, may be rounded from what needs more.
    def is_rounded:
        ($answer.digits // "" | split(".")[1] | length) as $places
        | $gold.samples as [{re: $exact, $im}, $other]
        | $places >= 6 and $other == null and $im == 0 and $gold.digits == null
          and ($exact | fabs) >= pow(10; 3 - $places) and ($exact * 1e6 | . - round | fabs) > 1e-4
          and ($exact - $answer.samples[0].re | fabs)
              <= pow(10; 0 - $places) / 2 + 1e-15 * ($exact | fabs);
    # 5% is both 0.05 and 5.  But 0.5 is more likely a share than 0.5%.
    def same_formula:
        all([$gold.samples, $answer.samples] | transpose[];
            same_number(.[0] // $gold.samples[0]; .[1] // $answer.samples[0]))
        or is_rounded
        or ($gold.percent == null) != ($answer.percent == null)
           and (($gold.percent // $answer.percent).samples[0].re | fabs) >= 1
           and same($gold.percent // $gold; $answer.percent // $answer);

    def in_order($a; $b):
        ($a | length) == ($b | length) and all([$a, $b] | transpose[]; same(.[0]; .[1]));
    def in_any_order($a; $b):
        ($a == []) == ($b == [])
        and ([$a[] as $x | [$b[] as $y | same($x; $y)]] | all(any) and (transpose | all(any)));
    def same_items:
        ([$gold, $answer | .shape // "one"] | unique) as $shapes
        | [$gold, $answer | .items // [.]] as [$a, $b]
        | if $shapes - ["list", "set", "one"] == [] or $shapes == ["union"]
             or $shapes == ["list", "union"] and any($a, $b; all(.marks))
          then in_any_order($a; $b)
          else ($shapes | length == 1 or . == ["()", "list"] or . == ["()", "matrix"])
               and in_order($a; $b)
          end;

    def same_relation:
        $gold.solution and $answer.solution and same($gold.subject; $answer.subject)
            and same($gold.solution; $answer.solution)
        or $gold.marks == $answer.marks
           and (in_order($gold.sides; $answer.sides)
                or $gold.balance and $answer.balance and same($gold.balance; $answer.balance));

    if $gold.marks and $answer.marks then same_relation
    elif $answer.solution then same($gold; $answer.solution)
    elif $gold.subject.is_symbol then same($gold.solution; $answer)
    elif $gold.items or $answer.items then same_items
    else $gold.samples and $answer.samples and same_formula
    end;

# Whether two trees agree in their units and bases.  One may be left out, but not changed.
def same_units($gold; $answer):
    def stem:
        if length > 2 then rtrimstr("s") | rtrimstr("e") else . end
        | {centimeter: "cm", centimetr: "cm", millimeter: "mm", kilometer: "km", meter: "m",
           metr: "m", inch: "in", feet: "ft", foot: "ft", kilogram: "kg", gram: "g", pound: "lb",
           second: "s", sec: "s", minut: "min", hour: "h", hr: "h"}[.] // .;
    def power: {squar: "2", sq: "2", squared: "2", cubic: "3", cubed: "3"}[.];
    def units:
        [recurse(.args // [] | .[]) | .unit | values]
        | map(.name | values | stem) as $names
        | [($names | map(select(power == null and . != "unit"))),
           map(.power | values) + ($names | map(power | values)),
           map(.base | values)];
    [$gold, $answer | units] | transpose | all(.[0] == [] or .[1] == [] or .[0] - .[1] != .[0]);

# Whether two lists of tokens spell the same words; null unless both are only letters, and one at
# least is text.
def same_words($gold; $answer):
    [$gold, $answer | . - ["(", ")"]]
    | if all(.[][]; type == "object" and .number == null) and any(.[][]; .is_text)
      then map(map(.word // .letter) | join("") | ascii_downcase) | .[0] == .[1]
      else null
      end;

# What a value votes for, which other spellings of it share.
def ballot:
    def rounded: if fabs < 1e-300 then 0 else [. > 0, (fabs | log * 1e9 | round)] end;
    if .solution then .solution | ballot
    elif .samples then .samples | map(.re, .im | rounded)
    elif .sides then [.marks, (.sides | map(ballot))]
    elif .shape == "list" or .shape == "set" then .items | map(ballot) | unique
    else [.shape, (.items | map(ballot))]
    end;
