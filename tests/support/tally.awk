# Copies TAP through, repeats the failures and the start of their reasons at the end, and closes
# with a count. Fails if a test failed or none ran. With -v expected=FILE, a skip that matches no
# regular expression in FILE fails.

BEGIN {
    while (expected != "" && (getline line <expected) > 0)
        if (line !~ /^(#|$)/)
            allowed = allowed "|(" line ")"
    allowed = substr(allowed, 2)
}

{ print; fflush() }

!/^#/ || / s system\)$/ { reason_lines = 0 }
reason_lines && !/from function/ {
    failures[failed] = failures[failed] "\nFAILED " substr($0, 1, 200)
    reason_lines--
}

/^ok .*# skip/ && expected != "" && (allowed == "" || $0 !~ allowed) {
    failures[++failed] = "unexpected skip: " $0
    next
}
/^ok .*# skip/ { skipped++; next }
/^ok / { passed++ }
/^not ok / { failures[++failed] = $0; reason_lines = 8 }

END {
    for (i = 1; i <= failed; i++)
        print "FAILED " failures[i]
    printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
    exit failed || !passed
}
