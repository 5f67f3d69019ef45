# The report's pages, in HTML that loads nothing from elsewhere and has no script.

def style: "
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem; color: #1c1c1c; background: white }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
p { max-width: 48rem; color: #555 } img { max-width: 100% }
.table { overflow: auto; max-height: 85vh; width: fit-content; max-width: 100% }
table { border-spacing: 0; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; text-align: left; white-space: nowrap }
th, td, details { border-bottom: 1px solid #ddd }
th { position: sticky; top: 0; z-index: 1; background: #f2f2f2 }
th:first-child { left: 0; z-index: 2 }
td:first-child { position: sticky; left: 0; background: white }
.better { color: #00694a; font-weight: 600 } .worse { color: #b03e00; font-weight: 600 }
.unclear { color: #666 } .better, .worse, .unclear { white-space: normal }
details { padding: .4rem 0 } summary { cursor: pointer }
.sides { display: grid; grid-template-columns: 1fr 1fr; gap: 1rem }
h3 { font-size: 1rem; margin: .5rem 0 0 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f6f6f6; padding: .6rem }
";

def page($title; body):
    "<!DOCTYPE html>", "<html lang=\"en\">", "<meta charset=\"utf-8\">",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">",
    @html "<title>\($title)</title>", "<style>\(style)</style>",
    @html "<h1>\($title)</h1>", body, "</html>";

## report.html, from report.jq's `sections`

def html_cell:
    if type == "string" then "<td>\(.)"
    elif .code then @html "<td><code>\(.text)</code>"
    elif .link then @html "<td><a href=\"./\(.link | map(@uri) | join("/"))\">\(.text)</a>"
    elif .verdict then @html "<td class=\"\(.verdict)\">\(.text)"
    else @html "<td>\(.text)"
    end;

def html_section:
    @html "<h2>\(.title)</h2>", "<div class=\"table\"><table>",
    "<tr>" + (.rows[0] | map(@html "<th>\(strings // .text)") | add),
    (.rows[1:][] | "<tr>" + (map(html_cell) | add)),
    "</table></div>", @html "<p>\(.notes | join(" "))</p>";

def report_page($has_picture):
    page("Report";
        .[] | html_section,
              (select($has_picture and .title == "Scores")
               | "<img src=\"report.svg\" alt=\"The scores above, drawn with their intervals\">"));

## flips.html, from the lines of flips.jsonl

# Strings show as they are, with their line breaks.
def plain:
    if type == "object" then to_entries | map("\(.key): \(.value)") | join("\n") else tostring end;

# A prompt ends in its question, after any solved examples.
def gist:
    (.input | strings // .prompt // .messages?[-1]?.content? // . | tostring)
    | if length > 140 then "..." + .[-140:] else . end;

def html_side($name; $value; $answers):
    @html "<div><h3>\($name): \($value * 1000 | round / 1000)</h3>",
    ($answers[]? | @html "<pre>\(plain)</pre>"), "</div>";

def flips_page($name; $baseline; $task):
    def list($title):
        "<h2>\($title): \(length)</h2>",
        (.[] | @html "<details><summary><b>\(.index)</b> \(gist)</summary>",
               @html "<pre>\(.input | plain)</pre>",
               "<div class=\"sides\">", html_side($baseline; .baseline; .baseline_answers),
               html_side($name; .value; .answers), "</div></details>");
    page("\($name) against \($baseline) on \($task)";
        (.[0] | values
         | @html "<p>By the metric <b>\(.metric)</b>. Open a record to read both answers.</p>"),
        (map(select(.value > .baseline)) | list("Gained")),
        (map(select(.value < .baseline)) | list("Lost")));
