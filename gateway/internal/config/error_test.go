package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// In these files "|" is a line end, and "hunter2" is a secret.
var mistakes = []struct {
	text string
	line int
	key  string
	says string
}{
	{`[buffer]||max_sise = "1GiB"`, 3, "buffer.max_sise", `did you mean "max_size"?`},
	{`[[uplinks]]|url = "stdout:"`, 1, "uplinks", `did you mean [[uplink]]?`},
	{`[[uplink]]|url = "stdout:"|[[uplink]]|ulr = "stdout:"`, 4, "uplink.ulr", `"url"`},
	{`[[uplink]]|url = "mqtt://a"|user = "me"`, 3, "uplink.user", `"username"`},
	{`[clock]|data_dir = "x"`, 2, "clock.data_dir", "top of the file"},
	{`retain = "1d"`, 1, "retain", "under [buffer]"},
	{`|buffer.retain = 7`, 2, "buffer.retain", `has no unit; write it in quotes with one, as in "7s"`},
	{`uplink = [|{url = "stdout:"},|{url = "file:x", required = "no"},|]`, 3, "uplink.required", "true or false"},
	{`|[uplink]|url = "stdout:"`, 2, "uplink", "[[uplink]], with double brackets"},
	{`[uplink]|url = "stdout:"|[uplink]`, 3, "uplink", "[[uplink]], with double brackets"},
	{`|[[buffer]]`, 2, "buffer", "single brackets"},
	{`[buffer]|[buffer]`, 2, "buffer", "defined twice"},
	{`[[uplink]]|url = "http://a"|status_topic = "x"`, 3, "uplink.status_topic", "no use for it"},
	{`[[uplink]]|url = "mqtt://a"|status_topic = "x/#"`, 3, "uplink.status_topic", "cannot hold"},
	{`[[uplink]]|url = "mqtt://a"|fallback_urls = ["ws://b", "http://u:hunter2@c"]`, 3, "uplink.fallback_urls", "entry 2 speaks another protocol"},
	{`[[uplink]]|url = "mqtt://a"|fallback_urls = ["b:1883"]`, 3, "uplink.fallback_urls", "scheme"},
	{`[[uplink]]|url = "mqtt://a"|prefixes = { "tele/#" = "x/" }`, 3, "uplink.prefixes", "no + or #"},
	{`[[uplink]]|url = "mqtt://a"|format = "cbor"|prefixes = { "a/" = "b/" }`, 4, "uplink.prefixes", "does not hold"},
	{`[[uplink]]|url = "mqtt://a"|resend_retained = true`, 3, "uplink.resend_retained", `format = "raw"`},
	{`[[uplink]]|url = "mqtt://a"|mqtt_version = "4"`, 3, "uplink.mqtt_version", "3.1.1, 5"},
	{`[[uplink]]|url = "ws://a"|accept_common_name = true`, 3, "uplink.accept_common_name", "use wss://"},
	{`[[uplink]]|url = "stdout:"|start = "newest"`, 3, "uplink.start", "oldest, now"},
	{`[[listen]]|url = "wss://127.0.0.1"`, 1, "listen.cert_file", "missing"},
	{`[[listen]]|url = "mqtt://127.0.0.1"|legacy_ciphers = true`, 3, "listen.legacy_ciphers", "use mqtts://"},
	{`[[downlink]]|uplink = "hq"|topics = ["a"]`, 2, "downlink.uplink", `no [[uplink]] is called "hq"`},
	{`[[uplink]]|url = "http://a"|[[downlink]]|uplink = "http"|topics = ["a"]`, 4, "downlink.uplink", "not an MQTT uplink"},
	{`[[uplink]]|url = "mqtt://a"|[[downlink]]|uplink = "mqtt"|topics = ["a"]|topic = "{device}"`, 6, "downlink.topic", "only {topic}"},
	{`[[uplink]]|url = "mqtt://a"|[[downlink]]|uplink = "mqtt"|topics = ["a"]|qos = 3`, 6, "downlink.qos", "0, 1 or 2"},
	{`id = "a"|id = "b"`, 2, "id", "set twice"},
	{`id = “barn”`, 1, "id", "curly quotes"},
	{"id\u00a0= 'barn'", 1, "id", "no-break space"},
	{"id = 'S\xfcd'", 1, "id", "UTF-8"},
	{`id: barn`, 1, "id", `key = "value"`},
	{"```toml", 1, "", "Markdown"},
	{`; comment`, 1, "", "start it with #"},
	{`data_dir = "C:\data"`, 1, "data_dir", "single quotes"},
	{`data_dir = "~/data"`, 1, "data_dir", "${HOME}"},
	{`id = 7`, 1, "id", "must be text, not a number"},
	{`id = "a/b"`, 1, "id", "one level"},
	{`id = ""`, 1, "id", "empty"},
	{`id = "${TIDEMARK_UNSET}"`, 1, "id", "TIDEMARK_UNSET is not set"},
	{`[clock]|poll = 30m`, 2, "poll", "in quotes"},
	{`[clock]|poll = "30"`, 2, "clock.poll", "no unit"},
	{`[clock]|poll = "0s"`, 2, "clock.poll", "cannot be zero"},
	{`[clock]|hold = "-1s"`, 2, "clock.hold", "negative"},
	{`[clock]|servers = "ntp"`, 2, "clock.servers", "must be a list"},
	{`[clock]|servers = ["a", "ntp://b"]`, 2, "clock.servers", "entry 2"},
	{`[clock]|servers = ["a,b"]`, 2, "clock.servers", "entry 1"},
	{`[buffer]|retain = "1M"`, 2, "buffer.retain", "not a duration"},
	{`[buffer]|retain = "99999w"`, 2, "buffer.retain", "too long"},
	{`[buffer]|max_size = "1,5GiB"`, 2, "buffer.max_size", "not a size"},
	{`[buffer]|max_size = "255KiB"`, 2, "buffer.max_size", `at least "256KiB"`},
	{`[buffer]|when_full = "drop"`, 2, "buffer.when_full", `did you mean "drop_oldest"?`},
	{`[status]|address = "9883"`, 2, "status.address", "host:port"},
	{`|[[listen]]`, 2, "listen.url", "missing"},
	{`[[listen]]|url = "127.0.0.1:1883"`, 2, "listen.url", `"mqtt://127.0.0.1:1883"`},
	{`[[listen]]|url = "tcp://127.0.0.1"`, 2, "listen.url", "use mqtt:// or mqtts://"},
	{`[[listen]]|url = "mqtt://127.0.0.1:70000"`, 2, "listen.url", "out of range"},
	{`[[listen]]|url = "mqtt://:1883"`, 2, "listen.url", "allow_anonymous = true"},
	{`[[listen]]|url = "mqtt://0.0.0.0"|acl_file = "acl"`, 2, "listen.url", "no authentication"},
	{`[[listen]]|url = "mqtt://0.0.0.0"|client_ca_file = "ca"`, 3, "listen.client_ca_file", "mqtts://"},
	{`[[listen]]|url = "mqtt://0.0.0.0"|token = "hunter2"`, 3, "listen.token", "password_file"},
	{`[[listen]]|url = "mqtt://0.0.0.0"|tokens_file = "sites"`, 3, "listen.tokens_file", "collector's HTTP listener"},
	{`[[listen]]|url = "mqtt://localhost"|allow_anonymous = false`, 3, "listen.allow_anonymous", "no way to log in"},
	{`[[listen]]|url = "mqtt://localhost"|allow_anonymous = True`, 3, "allow_anonymous", "lower case"},
	{`[[listen]]|url = "mqtts://localhost"`, 1, "listen.cert_file", "missing"},
	{`[[listen]]|url = "http://localhost"`, 2, "listen.url", "tidemark collect"},
	{`[[listen]]|url = "mqtt://me:hunter2@localhost"`, 2, "listen.url", "password_file"},
	{`[[listen]]|url = "mqtt://localhost"|[[listen]]|url = "mqtt://127.0.0.1:1883"`, 4, "listen.url", "line 2"},
	{`[[listen]]|url = "mqtt://localhost"|[[uplink]]|url = "mqtt://127.0.0.1"`, 4, "uplink.url", "own listener"},
	{`[[subscribe]]|url = "mqtt://a"`, 1, "subscribe.topics", "missing"},
	{`[[subscribe]]|url = "mqtt://a"|topics = ["a/#/b"]`, 3, "subscribe.topics", "last level"},
	{`[[subscribe]]|url = "mqtt://a"|topics = ["#"]|client_id = "x"|[[uplink]]|url = "mqtt://A:1883"|client_id = "x"`, 7, "uplink.client_id", "line 4"},
	{`[[source]]|topic = "a"|[[source]]|ignore = true|topic = "b#"`, 5, "source.topic", "whole level"},
	{`[[source]]|topic = "a"|[[source]]|topic = "b"|timezone = "Mars/Olympus"`, 5, "source.timezone", "Mars/Olympus"},
	{`[[source]]|topic = "a"|script = "absent.star"`, 3, "source.script", "absent.star"},
	{`[[source]]|topic = "a"|time_column = "2"`, 3, "source.time_column", "whole number"},
	{`[[window]]|name = "a"|size = "1m"|[[window]]|name = "a"|size = "1m"`, 5, "window.name", "line 2"},
	{`[[window]]|name = "a"|size = "1m"|slide = "2m"`, 4, "window.slide", "longer than size"},
	{`[[window]]|name = "a"|size = "1d"|slide = "59s"`, 4, "window.slide", `at least "1m0s"`},
	{`[[window]]|name = "a"|size = "1.5ms"`, 3, "window.size", "milliseconds"},
	{`[[window]]|name = "a"|size = "1m"|where = "hot"`, 4, "window.where", "write a path"},
	{`[[uplink]]|url = "file:a"|[[uplink]]|url = "file:b"`, 3, "uplink.name", `also called "file"`},
	{`[[uplink]]|url = "file:a"|max_bytes_per_month = "10 MB"`, 3, "uplink.max_bytes_per_month", "uses no network"},
	{`[[uplink]]|url = "mqtt://a"|max_bytes_per_month = 10`, 3, "uplink.max_bytes_per_month", `10B would not pay for connecting; use at least "100kB"`},
	{`[[uplink]]|url = "mqtt://a"|max_bytes_per_month = "0MB"`, 3, "uplink.max_bytes_per_month", "remove the key for no limit"},
	{`[[uplink]]|url = "mqtt://a"|max_bytes_per_month = "10 megs"`, 3, "uplink.max_bytes_per_month", "not a size"},
	{`[[uplink]]|url = "mqtt://a"|max_bytes_per_month = "500kb"|[[downlink]]|uplink = "mqtt"|topics = ["c/#"]`, 3, "uplink.max_bytes_per_month", `at least "2MB"`},
	{`[[uplink]]|url = "mqtt://a"|urgent_topics = ["a/#/b"]`, 3, "uplink.urgent_topics", "last level"},
	{`[[uplink]]|url = "mqtt://a"|urgent_topics = ["a"]|types = ["window"]`, 3, "uplink.urgent_topics", "only readings"},
	{`[[uplink]]|url = "file://var/out"`, 2, "uplink.url", "three slashes"},
	{`[[uplink]]|url = "stdout:"|[[uplink]]|url = "http://a"|format = "raw"`, 5, "uplink.format", "raw"},
	{`[[uplink]]|url = "mqtt://a"|format = "raw"|types = ["window"]`, 4, "uplink.types", "only readings"},
	{`[[uplink]]|url = "stdout:"|types = ["readings"]`, 3, "uplink.types", `did you mean "reading"?`},
	{`[[uplink]]|url = "mqtts://a"|cert_file = "c"`, 1, "uplink.key_file", "missing"},
	{`[[uplink]]|url = "ftp://me:hunter2@a/?key=hunter2"`, 2, "uplink.url", "mqtt"},
	{`[[uplink]]|url = "mqtt://me:hunter2/x@a"`, 2, "uplink.url", "percent-encode"},
	{`[[uplink]]|url = "http://me:123/hunter2@a"`, 2, "uplink.url", "percent-encode"},
	{`[[uplink]]|url = "mqtt://me:hunter2@a"|password = "hunter2"`, 3, "uplink.password", "also given in url"},
	{`[[uplink]]|url = "http://a"|token = hunter2`, 3, "token", "in quotes"},
	{`[[uplink]]|url = "http://a"|token = "hunter2`, 3, "token", "close the quotes"},
	{`[[uplink]]|url = "http://a"|token = ["hunter2"]`, 3, "uplink.token", "not a list"},
	{`[[uplink]]|url = "http://a"|token = "${hunter2!"`, 3, "uplink.token", "$${"},
	{`[[uplink]]|url = "http://a"|token = "${TIDEMARK_EMPTY}"`, 3, "uplink.token", "is empty"},
	{`[[uplink]]|url = "http://a"|token = "hunter2"|token_file = "f"`, 3, "uplink.token", "keep one"},
	{`[[uplink]]|url = "http://a"|token_file = "absent"`, 3, "uplink.token_file", "no such file"},
	{`[[uplink]]|url = "http://a"|token_file = "two-lines"`, 3, "uplink.token_file", "one line"},
	{`[[uplink]]|url = "http://a"|headers_file = "two-lines"`, 3, "uplink.headers_file", "line 1"},
	{`[[uplink]]|url = "stdout:"|[[uplink]]|url = "http://a"|[uplink.headers]|X = "hunter2\n"`, 5, "uplink.headers", "X"},
}

func TestParse_Mistakes(t *testing.T) {
	t.Setenv("TIDEMARK_EMPTY", "")
	dir := t.TempDir()
	write(t, dir, "two-lines", "hunter2\nhunter2\n")
	file := filepath.Join(dir, "site.toml")
	for _, mistake := range mistakes {
		_, err := Parse(file, []byte(strings.ReplaceAll(mistake.text, "|", "\r\n")), Gateway)
		got := strings.Replace(fmt.Sprint(err), dir, "", 1)
		prefix := fmt.Sprintf("/site.toml:%d: %s", mistake.line, mistake.key)
		if !strings.HasPrefix(got, prefix) || !strings.Contains(got[len(prefix):], mistake.says) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\n got %s\nwant %s: ...%s...", mistake.text, got, prefix, mistake.says)
		}
	}
}

func TestParse_Roles(t *testing.T) {
	for _, c := range []struct {
		url  string
		role Role
		ok   bool
	}{
		{"http://127.0.0.1:0", Collector, true}, {"http://127.0.0.1:0", Either, true}, {"http://0.0.0.0:0", Collector, false},
		{"mqtt://127.0.0.1:0", Collector, false}, {"mqtt://127.0.0.1:0", Either, true},
	} {
		if _, err := Parse("t.toml", []byte(`listen = [{url = "`+c.url+`"}]`), c.role); (err == nil) != c.ok {
			t.Errorf("%s in role %d: %v", c.url, c.role, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyTable)
	for _, mistake := range mistakes {
		f.Add(strings.ReplaceAll(mistake.text, "|", "\n"))
	}
	file := filepath.Join(f.TempDir(), "site.toml")
	elsewhere := regexp.MustCompile(`((username|password|token|headers)_file|script).*[/$]`)
	f.Fuzz(func(t *testing.T, text string) {
		if elsewhere.MatchString(text) {
			t.Skip("it would read a file outside the test's folder")
		}
		_, err := Parse(file, []byte(text), Either)
		if bad, ok := errors.AsType[*Error](err); err != nil && (!ok || bad.Line < 1 || bad.Problem == "") {
			t.Errorf("an error with no line or problem: %v", err)
		}
	})
}
