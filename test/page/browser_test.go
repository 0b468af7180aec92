//go:build system

package page

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

type object = map[string]any

// browser is Chromium with one tab, driven through its DevTools pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *os.File
	reader   *bufio.Reader
	lastID   int
	session  string

	requests   []string // every URL that the tab asked for
	exceptions []string // and all that its scripts threw or its policy blocked
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func chromium(t *testing.T) *exec.Cmd {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium, or set CHROMIUM", err)
	}
	profile, err := os.MkdirTemp("", "chromium")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(profile) })
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--hide-scrollbars",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	command := exec.Command(program, append(args, "about:blank")...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// openPage shows a gateway's page. The test fails if a script throws, or if the page asks anything of another origin.
func openPage(t *testing.T, g *rig.Gateway) *browser {
	t.Helper()
	commandsOut, commands, err := os.Pipe()
	must(t, err)
	answers, answersIn, err := os.Pipe()
	must(t, err)
	command := chromium(t)
	command.ExtraFiles = []*os.File{commandsOut, answersIn}
	must(t, command.Start())
	commandsOut.Close()
	answersIn.Close()
	b := &browser{t: t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	origin := "http://" + g.StatusAddr + "/"
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // its own group, which may have ended
		_ = command.Wait()
		commands.Close()
		answers.Close()
		for _, url := range b.requests {
			if !strings.HasPrefix(url, origin) {
				t.Errorf("the page asked for %s", url)
			}
		}
		for _, exception := range b.exceptions {
			t.Errorf("in the page: %s", exception)
		}
	})
	target := b.call("Target.createTarget", object{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true}).SessionID
	for _, domain := range []string{"Runtime", "Network", "Log"} {
		b.call(domain+".enable", object{})
	}
	b.resize(desktop)
	b.call("Page.navigate", object{"url": origin})
	b.waitFor("#summary", "Data ")
	return b
}

// result has the fields of every answer that these tests read.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
}

type devToolsMessage struct {
	ID     int
	Method string
	Error  json.RawMessage
	Result result
	Params struct {
		Request          struct{ URL string }
		Entry            struct{ Source, Text string }
		ExceptionDetails json.RawMessage
	}
}

func (b *browser) call(method string, params object) result {
	b.t.Helper()
	b.lastID++
	request := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	data, err := json.Marshal(request)
	must(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	must(b.t, err)
	must(b.t, b.answers.SetReadDeadline(time.Now().Add(rig.Patience)))
	for {
		data, err := b.reader.ReadBytes(0)
		must(b.t, err)
		var m devToolsMessage
		must(b.t, json.Unmarshal(data[:len(data)-1], &m))
		switch {
		case m.Method == "Network.requestWillBeSent":
			b.requests = append(b.requests, m.Params.Request.URL)
		case m.Method == "Runtime.exceptionThrown":
			b.exceptions = append(b.exceptions, string(m.Params.ExceptionDetails))
		case m.Method == "Log.entryAdded" && m.Params.Entry.Source != "network":
			b.exceptions = append(b.exceptions, m.Params.Entry.Text)
		case m.ID == b.lastID && (m.Error != nil || m.Result.ExceptionDetails != nil):
			b.t.Fatalf("%s %v: %s%s", method, params, m.Error, m.Result.ExceptionDetails)
		case m.ID == b.lastID:
			return m.Result
		}
	}
}

func eval[T any](b *browser, format string, args ...any) (value T) {
	b.t.Helper()
	answer := b.call("Runtime.evaluate", object{"expression": fmt.Sprintf(format, args...), "returnByValue": true})
	must(b.t, json.Unmarshal(answer.Result.Value, &value))
	return value
}

// text returns what the visible elements that match say, with single spaces.
func (b *browser) text(selector string) string {
	b.t.Helper()
	const script = `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent).join(" ")`
	return strings.Join(strings.Fields(eval[string](b, script, selector)), " ")
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return eval[int](b, `document.querySelectorAll(%q).length`, selector)
}

func (b *browser) waitFor(selector, want string) {
	b.t.Helper()
	got := ""
	defer func() {
		if !strings.Contains(got, want) {
			b.t.Logf("%s says: %s", selector, got)
		}
	}()
	rig.Until(b.t, fmt.Sprintf("%s to say %q", selector, want), func() bool {
		got = b.text(selector)
		return strings.Contains(got, want)
	})
}

// set changes a field as a user would.
func (b *browser) set(selector, value, event string) {
	b.t.Helper()
	eval[bool](b, `{ const e = document.querySelector(%q); e.value = %q; e.dispatchEvent(new Event(%q)) }`, selector, value, event)
}

type screen struct{ width, height, scale int }

var (
	desktop    = screen{1024, 700, 1}
	phone      = screen{390, 844, 2}
	smallPhone = screen{320, 568, 2}
)

func (b *browser) resize(s screen) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", object{"width": s.width, "height": s.height, "deviceScaleFactor": s.scale, "mobile": false})
	rig.Until(b.t, "the chart to fit", func() bool {
		return eval[bool](b, `[...document.querySelectorAll("#chart svg")].every(e => e.getAttribute("width") == e.parentNode.clientWidth)`)
	})
}

func (b *browser) prefer(colorScheme string) {
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": colorScheme}}})
}

// checkFits fails the test if the page scrolls sideways on some screen.
func (b *browser) checkFits() {
	b.t.Helper()
	for _, s := range []screen{smallPhone, phone, desktop} {
		b.resize(s)
		if width := eval[int](b, `document.documentElement.scrollWidth`); width > s.width {
			b.t.Errorf("the page is %d wide on a screen of %d", width, s.width)
		}
		if eval[bool](b, `[...document.querySelectorAll(".scroll")].some(e => e.scrollWidth > e.clientWidth)`) {
			b.t.Errorf("a table scrolls sideways on a screen of %d", s.width)
		}
		if *pictures != "" {
			b.screenshot(s, "footer", filepath.Join(*pictures, fmt.Sprintf("%s-%d.png", path.Base(b.t.Name()), s.width)))
		}
	}
}

// screenshot saves the page down to the end of an element.
func (b *browser) screenshot(s screen, through, file string) {
	b.t.Helper()
	b.resize(s)
	height := eval[float64](b, `document.querySelector(%q).getBoundingClientRect().bottom + 10`, through)
	clip := object{"x": 0, "y": 0, "width": s.width, "height": height, "scale": 1}
	must(b.t, os.WriteFile(file, b.call("Page.captureScreenshot", object{"clip": clip, "captureBeyondViewport": true}).Data, 0o644))
}
