# Turns one command's --help into roff. Takes the variables name, purpose and version.

function replace(text, old, new,    at, done) {
    while ((at = index(text, old))) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

# Text between backquotes is bold, and may run over a line's end.
function escape(text,    at) {
    text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
    while ((at = index(text, "`")))
        text = substr(text, 1, at - 1) ((quoted = !quoted) ? "\\fB" : "\\fR") substr(text, at + 1)
    return "\\&" text
}

function enter(title) {
    if (title != section)
        print (verbatim ? ".fi\n" : "") ".SH " title
    if (title != section)
        verbatim = 0
    section = title
}

function print_verbatim(text) {
    print (verbatim ? "" : ".nf\n") escape(text)
    verbatim = 1
}

BEGIN { help_column = 33 }

NR == 1 {
    print ".TH RINGSIDE-" toupper(name) " 1 \"\" \"" version "\" \"ringside manual\"\n.nh\n.ad l"
    enter("NAME")
    print "ringside\\-" name " \\- " substr(escape(replace(purpose, "`", "")), 3)
    enter("SYNOPSIS")
    print ".B ringside " name "\n" escape(substr($0, length("usage: ringside " name " ") + 1))
    enter("DESCRIPTION")
    next
}

/^$/ {
    paragraph = NR > 2
    next
}

/^examples:$/ {
    enter("EXAMPLES")
    next
}

section == "EXAMPLES" {
    print_verbatim(substr($0, 3))
    next
}

/^  (-.|    --)/ && (paragraph || section == "OPTIONS") {
    enter("OPTIONS")
    stands_alone = substr($0, help_column - 2, 2) != "  "
    flags = stands_alone ? $0 : substr($0, 1, help_column - 1)
    gsub(/^ +| +$/, "", flags)
    print ".TP\n\\fB" escape(flags) "\\fR"
    if (!stands_alone)
        print escape(substr($0, help_column))
    next
}

section == "OPTIONS" {
    text = substr($0, help_column)
    # A line that names one of the option's values keeps its break.
    if (text ~ /^[a-z]+(\[[^ ]*\])?: /)
        print ".br"
    sub(/^ +/, "", text)
    print escape(text)
    next
}

{
    if (paragraph)
        print ".PP"
    paragraph = 0
    if (/^ /) {
        print_verbatim($0)
    } else {
        print (verbatim ? ".fi\n" : "") escape($0)
        verbatim = 0
    }
}

END {
    enter("SEE ALSO")
    print ".BR ringside (1)"
}
