package control

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

type handlers struct {
	Commands
	list []Handler
}

func (h handlers) Handlers() []Handler { return h.list }

func serving(t *testing.T, list ...Handler) Client {
	t.Helper()
	dir := t.TempDir()
	listener, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() { Serve(t.Context(), listener, handlers{list: list}) })
	t.Cleanup(server.Wait)
	return Client{Dir: dir}
}

func TestCommand(t *testing.T) {
	const length, other Command[string, int] = "length", "other"
	client := serving(t, length.Handle(func(_ context.Context, text string) (int, error) {
		if text == "" {
			return 0, errors.New("no text")
		}
		return len(text), nil
	}))
	if got, err := length.Ask(t.Context(), client, "a\nb"); got != 3 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	for text, want := range map[string]string{"": "no text", strings.Repeat("x", maxRequest): "give fewer"} {
		if _, err := length.Ask(t.Context(), client, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := other.Ask(t.Context(), client, "a"); err == nil || !strings.Contains(err.Error(), "does not know") {
		t.Errorf("an unknown command: %v", err)
	}
	if _, err := length.Ask(t.Context(), Client{Dir: t.TempDir()}, "a"); !errors.Is(err, ErrNotRunning) {
		t.Errorf("with no gateway: %v", err)
	}
}
