# awk -v program=NAME -v status=EXIT_STATUS -f cmocka-tap.awk OUTPUT
# Turns the output of a cmocka program into TAP. The last line that a skipped test printed is its
# reason, which cmocka's own TAP would not show.

function finish(verdict, note) {
    print verdict " - " program ": " test note
    test = ""
    results++
}

/^\[ RUN +\] / { test = substr($0, 14); said = last = ""; next }
test != "" && /\[ +OK \] / { finish("ok"); next }
test != "" && /\[  SKIPPED \] / { finish("ok", " # skip " last); next }
test != "" && /\[  FAILED  \] / { finish("not ok"); printf "%s", said; failures++; next }
{ said = said "# " $0 "\n"; last = $0 }

END {
    if (test != "" || !results || (status && !failures)) {
        finish("not ok", " ended with status " status)
        printf "%s", said
    }
}
