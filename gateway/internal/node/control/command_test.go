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
	if got, err := length.Ask(t.Context(), client, strings.Repeat("x", 1<<20)); got != 1<<20 || err != nil {
		t.Errorf("a long request: got %d, %v", got, err)
	}
	if _, err := length.Ask(t.Context(), client, ""); err == nil || err.Error() != "no text" {
		t.Errorf("got %v", err)
	}
	if _, err := other.Ask(t.Context(), client, "a"); err == nil || !strings.Contains(err.Error(), "does not know") {
		t.Errorf("an unknown command: %v", err)
	}
	if _, err := length.Ask(t.Context(), Client{Dir: t.TempDir()}, "a"); !errors.Is(err, ErrNotRunning) {
		t.Errorf("with no gateway: %v", err)
	}
}

func TestStream_SendSucceedsOnlyForPartsThatWereTaken(t *testing.T) {
	const count Stream[int, int, string] = "count"
	taken := make(chan int, 1)
	client := serving(t, count.Handle(func(_ context.Context, limit int, send func(int) error) (string, error) {
		n := 0
		for n < limit && send(n) == nil {
			n++
		}
		taken <- n
		return "done", nil
	}))
	errFull := errors.New("full")
	takeThree := func(n int) error {
		if n == 3 {
			return errFull
		}
		return nil
	}
	if got, err := count.Ask(t.Context(), client, 2, takeThree); got != "done" || err != nil || <-taken != 2 {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := count.Ask(t.Context(), client, 9, takeThree)
	if n := <-taken; n != 3 || !errors.Is(err, errFull) {
		t.Errorf("the gateway counted %d parts, and the client got %v", n, err)
	}
}
