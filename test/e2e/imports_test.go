package e2e

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const module = "github.com/tidemark-iot/tidemark/"

// mayImport gives the other top-level folders that each one's code may use.
var mayImport = map[string][]string{
	"internal":     nil,
	"event":        {"internal"},
	"clock":        {"internal"},
	"buffer":       {"internal"},
	"firmware-sim": nil,
	"uplink":       {"internal", "event"},
	"gateway":      {"internal", "event", "clock", "buffer", "uplink"},
	"cmd":          {"internal", "event", "clock", "buffer", "uplink", "gateway", "firmware-sim"},
}

// It reads the files rather than ask the go command, so that every platform's are covered.
func TestImports_FollowTheLayers(t *testing.T) {
	t.Parallel()
	root := os.DirFS(rig.Root(t))
	for folder, allowed := range mayImport {
		must(t, fs.WalkDir(root, folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			for _, imported := range importsOf(t, root, path) {
				rest, ours := strings.CutPrefix(imported, module)
				top, _, _ := strings.Cut(rest, "/")
				if imported == "C" || ours && top != folder && !slices.Contains(allowed, top) {
					t.Errorf("%s must not import %s", path, imported)
				}
			}
			return nil
		}))
	}
}

// Settling is shared by run, try and analyze, so it must not lean on the network or on parsing.
func TestImports_SettleStandsAlone(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./gateway/internal/settle")
	list.Dir = rig.Root(t)
	out, err := list.Output()
	must(t, err)
	deps := strings.Fields(string(out))
	for _, banned := range []string{"net/http", module + "uplink", module + "gateway/internal/config", module + "gateway/internal/payload"} {
		if slices.Contains(deps, banned) {
			t.Errorf("settle depends on %s", banned)
		}
	}
}

func importsOf(t *testing.T, root fs.FS, path string) (imports []string) {
	source, err := fs.ReadFile(root, path)
	must(t, err)
	file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.ImportsOnly)
	must(t, err)
	for _, spec := range file.Imports {
		imports = append(imports, strings.Trim(spec.Path.Value, `"`))
	}
	return imports
}
