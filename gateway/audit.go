package gateway

import (
	"context"
	"errors"
	"io"

	"github.com/tidemark-iot/tidemark/gateway/internal/node"
	"github.com/tidemark-iot/tidemark/gateway/internal/node/control"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Audit prints how complete a collector's records of each gateway are, whether or not it runs.
// It fails if any are missing.
func Audit(ctx context.Context, configPath string, out io.Writer) error {
	st, err := statusOf(ctx, configPath, "collector", func(c control.Commands, ctx context.Context) (status.Status, error) {
		if stopped, ok := c.(node.Stopped); ok {
			return stopped.Fleet()
		}
		return c.Status(ctx)
	})
	switch {
	case err != nil:
		return err
	case st.Fleet == nil || !st.Running && len(st.Fleet.Gateways) == 0:
		return usageError{errors.New("this is not a collector that has received records; give --config with the configuration of `tidemark collect`")}
	}
	if err := st.WriteAudit(out); err != nil {
		return err
	}
	if n := st.Fleet.Incomplete(); n > 0 {
		return errors.New("the records of " + status.Count(n, "gateway") + " are not complete")
	}
	return nil
}
