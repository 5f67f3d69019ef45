# From report.jq's `grid` to a gnuplot script, or to nothing if there is no metric to draw.  If two
# checkpoints are steps of one run, it draws scores against the step; else a bar for each of them.
#
# All is inside one function, since in a module that another module includes, jq 1.8.2 miscompiles
# calls between functions.

def plot:
    def text: "'" + (split("'") | join("''") | split("\n") | join(" ")) + "'";

    # jq writes large numbers without a point, and gnuplot would read those as integers.
    def number: tostring | if test("[.eE]") then . else . + ".0" end;

    # From a list of numbers.
    def range_around:
        map(select(. and . < 1e300))
        | (if max > min then (max - min) / 20 else [max / 20, 1] | max end) as $margin
        | "[\(min - $margin | number):\(max + $margin | number)]";

    # The colours are Okabe and Ito's.
    def preamble($width; $height):
        "set terminal svg size \($width),\($height) font 'sans-serif,12' noenhanced "
            + "background 'white'",
        (["0072b2", "d55e00", "009e73", "cc79a7", "e69f00", "56b4e9"] | to_entries[]
         | "set style line \(.key + 1) linecolor '#\(.value)' linewidth 1.5 "
           + "pointtype \([7, 5, 9, 13, 11, 15][.key]) pointsize 0.7"),
        "set border 3; set tics nomirror";

    # The columns that can be drawn, each with `points`: an estimate, and the position of its row.
    def drawn_columns:
        .rows as $rows
        | [.columns | to_entries[] | .key as $i | .value
           | .points = [range($rows | length) as $row | $rows[$row].estimates[$i]
                        | select(.value and .value < 1e300)
                        | {$row, value, low: (.low // .value), high: (.high // .value)}]
           | select(.points != [])];

    def value_range: map(.points[] | .low, .high) | range_around;

    ## A bar for each checkpoint

    # Lists of columns.  A task's percentages share an axis; other figures get their own.
    def bar_panels:
        drawn_columns | to_entries | group_by(.value | [.task, (select(.is_share | not) | .metric)])
        | sort_by(.[0].key) | map(map(.value));

    def bar_panel:
        length as $n
        | "set title \(.[0] | "\(.task) \(if .is_share then "(%)" else .metric end)" | text)",
          "set xrange \(value_range)",
          "plot " + (to_entries | map("'-' with xerrorbars linestyle \(.key % 6 + 1) "
                                      + "title \(.value.metric | text)") | join(", ")),
          (to_entries[] | ((.key - ($n - 1) / 2) * 0.6 / $n) as $shift
           | (.value.points[] | "\(.value) \(.row + $shift) \(.low) \(.high)"), "e");

    def bars:
        (.rows | map(.name)) as $names
        | bar_panels | select(length > 0)
        | (90 + ($names | length) * 14 * (map(length) | max + 1)) as $height
        | ($names | map(length) | max * 8 + 30) as $left
        | (map(.[].metric | length) | max * 8 + 80) as $right
        | ($left + 480 + $right) as $width
        | preamble($width; $height * length),
          "set lmargin at screen \($left / $width); set rmargin at screen \(1 - $right / $width)",
          "set key at graph 1.03,1 left top Left reverse samplen 2",
          "set grid xtics linecolor '#dddddd' linetype 1",
          "set yrange [\($names | length - 0.5):-0.5]",
          "set ytics (\($names | to_entries | map("\(.value | text) \(.key)") | join(", ")))",
          "set multiplot layout \(length),1", (.[] | bar_panel), "unset multiplot";

    ## Scores against the step

    # {title, steps}, where `steps` has the step of each row in the series.  A checkpoint without a
    # step is a series of its own, and is drawn as a level.
    def series:
        [.rows | to_entries | group_by(.value | if .step then [.run] else .name end)
         | sort_by(.[0].key)[]
         | {title: (.[0].value
                    | if .step | not then .name elif .run == "" then "steps" else .run end),
            steps: (map({key: "\(.key)", value: .value.step}) | from_entries)}]
        | to_entries | map(.value + {style: (.key % 6 + 1)});

    def stroke($curve):
        if first(.steps[]) then "\($curve) linestyle \(.style)"
        else "lines linestyle \(.style) dashtype 2"
        end;

    # A series with those of a column's $points that are its own.
    def with_points($points):
        .steps as $steps
        | .points = ([$points[] | select("\(.row)" | in($steps)) | .step = $steps["\(.row)"]]
                     | sort_by(.step));

    # A level runs between the two $ends.
    def point_lines($ends):
        if .step then "\(.step) \(.value) \(.low) \(.high)" else "\($ends[]) \(.value)" end;

    def curve_panel($series; $ends):
        "set title \("\(.task) \(.metric)\(if .is_share then " (%)" else "" end)" | text)",
        "set yrange \([.] | value_range)",
        (.points as $points | $series | map(with_points($points) | select(.points != []))
         | "plot " + (map("'-' with \(stroke("yerrorlines")) notitle") | join(", ")),
           (.[] | (.points[] | point_lines($ends)), "e"));

    # One plot without points, across the top of the picture.
    def legend($share):
        "unset title; unset xlabel; unset border; unset tics; unset grid; set yrange [0:1]",
        "set origin 0,\(1 - $share); set size 1,\($share); set margins 2,0,0,0",
        "set key inside left center vertical Left reverse samplen 3",
        "plot " + (map("2 with \(stroke("linespoints")) title \(.title | text)") | join(", "));

    def curves:
        series as $series
        | (.rows | map(.step | values)) as $steps
        | drawn_columns | map(select(.leads)) | select(length > 0)
        | ([length, 3] | min) as $across | (length / $across | ceil) as $down
        | (20 + 20 * ($series | length)) as $legend | ($legend + 300 * $down) as $height
        | preamble([420 * $across, 640] | max; $height),
          "set xrange \($steps | range_around); set xlabel 'training step'",
          "set grid ytics linecolor '#dddddd' linetype 1",
          "set multiplot; set size \(1 / $across),\(300 / $height)",
          (to_entries[]
           | ($down - 1 - (.key / $across | floor)) as $rows_below
           | "set origin \(.key % $across / $across),\($rows_below * 300 / $height)",
             (.value | curve_panel($series; [$steps | min, max]))),
          ($series | legend($legend / $height)), "unset multiplot";

    if any(series[]; [.steps[] | values] | unique | length > 1) then curves else bars end;
