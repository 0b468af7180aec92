package gateway

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tidemark-iot/tidemark/gateway/internal/node"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Forget has a gateway, running or not, drop what it knows of retired devices. Their
// readings stay. If it does not know one of the names, it forgets none.
func Forget(ctx context.Context, configPath string, devices []string, out io.Writer) error {
	devices = slices.Compact(slices.Sorted(slices.Values(devices)))
	err := command(configPath, true, func(c control.Commands) (err error) {
		switch c := c.(type) {
		case control.Client:
			_, err = node.Forget.Ask(ctx, c, devices)
		case node.Stopped:
			err = c.Forget(devices)
		}
		return err
	})
	if err == nil {
		fmt.Fprintln(out, "forgot", status.Count(len(devices), "device"))
	}
	return err
}
