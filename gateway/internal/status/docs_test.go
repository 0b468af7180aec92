package status

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const root = "../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// findAll returns the first group of every match, and fails if there is none.
func findAll(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

// source is this package, less its tests.
func source(t *testing.T) (text string) {
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			text += read(t, "gateway/internal/status/"+file)
		}
	}
	return text
}

func allCodes(t *testing.T) []string {
	return findAll(t, `Code = "(\w+)"`, source(t))
}

func allMetrics() string {
	gateway, collector := everything(), mixedFleet()
	return string(gateway.metrics()) + string(collector.metrics())
}

func TestCodes_EachIsRaisedAndExplained(t *testing.T) {
	codes := allCodes(t)
	explained := findAll(t, "(?m)^### `(\\w+)`$", read(t, "docs/troubleshooting.md"))
	var raised []string
	for _, c := range cases {
		for _, w := range withWarnings(c.change).Warnings {
			raised = append(raised, string(w.Code))
		}
	}
	for _, code := range slices.Concat(codes, explained) {
		if known, hasSection, hasCase := slices.Contains(codes, code), slices.Contains(explained, code), slices.Contains(raised, code); !known || !hasSection || !hasCase {
			t.Errorf("%s: declared %v, in docs/troubleshooting.md %v, raised by a test %v", code, known, hasSection, hasCase)
		}
	}
}

func TestAlerts_NameWhatExists(t *testing.T) {
	alerts := read(t, "configs/alerts.yml")
	families := findAll(t, `# TYPE (\w+)`, allMetrics())
	for _, metric := range findAll(t, `\b(tidemark_\w+)`, alerts) {
		if !slices.Contains(families, metric) {
			t.Errorf("there is no metric %s", metric)
		}
	}
	for _, code := range findAll(t, `code="(\w+)"`, alerts) {
		if !slices.Contains(allCodes(t), code) {
			t.Errorf("there is no code %s", code)
		}
	}
}

func TestMonitoring_NamesEveryMetricAndField(t *testing.T) {
	page := read(t, "docs/monitoring.md")
	fields := findAll(t, `json:"(\w+)`, source(t))
	for _, word := range append(fields, findAll(t, `# TYPE tidemark_(\w+)`, allMetrics())...) {
		if !strings.Contains(page, "`"+word+"`") {
			t.Errorf("docs/monitoring.md lacks `%s`", word)
		}
	}
}

func TestTroubleshooting_HasEveryLogMessage(t *testing.T) {
	page := read(t, "docs/troubleshooting.md")
	var messages []string
	for _, dir := range []string{"buffer", "clock", "uplink", "gateway", "cmd/tidemark"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil {
				messages = append(messages, loggedIn(file)...)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(messages) < 40 {
		t.Fatalf("found only %d messages", len(messages))
	}
	for _, message := range messages {
		if start := message[:strings.IndexAny(message+";", ";:")]; !strings.Contains(page, start) {
			t.Errorf("docs/troubleshooting.md needs a row for %q", start)
		}
	}
}

// loggedIn returns how a file's warnings and errors begin. The broker's are constants of type warning.
func loggedIn(file *ast.File) (messages []string) {
	add := func(text ast.Expr) {
		for sum, ok := text.(*ast.BinaryExpr); ok; sum, ok = text.(*ast.BinaryExpr) {
			text = sum.X
		}
		if literal, ok := text.(*ast.BasicLit); ok {
			if message, err := strconv.Unquote(literal.Value); err == nil {
				messages = append(messages, message)
			}
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.CallExpr:
			if method, ok := node.Fun.(*ast.SelectorExpr); ok && len(node.Args) > 0 && (method.Sel.Name == "Warn" || method.Sel.Name == "Error") {
				add(node.Args[0])
			}
		case *ast.ValueSpec:
			if kind, ok := node.Type.(*ast.Ident); ok && kind.Name == "warning" && len(node.Values) > 0 {
				add(node.Values[0])
			}
		}
	}
	return messages
}
