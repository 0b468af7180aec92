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
	ctx, cancel := context.WithTimeoutCause(ctx, statusLimit, errors.New("the collector does not answer; restart it"))
	defer cancel()
	var st status.Status
	err := command(configPath, true, func(c control.Commands) (err error) {
		if stopped, ok := c.(node.Stopped); ok {
			st, err = stopped.Fleet()
		} else {
			st, err = c.Status(ctx)
		}
		return err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return context.Cause(ctx)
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
