package topic

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for line, want := range map[string]bool{
		"a/b a/b": true, "a/+ a/b": true, "a/+ a/": true, "a/# a": true, "a/# a/b/c": true, "# /a": true, "+/+ /a": true, "$SYS/# $SYS/x": true,
		"a/+ a": false, "a/+ a/b/c": false, "a a/b": false, "a/b/# a": false, "# $SYS/x": false, "+/x $SYS/x": false, "A a": false,
	} {
		if filter, topic, _ := strings.Cut(line, " "); Match(filter, topic) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

func TestCheckFilter(t *testing.T) {
	for filter, valid := range map[string]bool{
		"#": true, "+/a/#": true, "/": true, "": false, "a/#/b": false, "a+": false, "a/b#": false, "a\x00": false, "\xff": false,
	} {
		if err := CheckFilter(filter); (err == nil) != valid {
			t.Errorf("%q: %v", filter, err)
		}
	}
}
