package carry

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

var errInterrupted = errors.New("interrupted")

// Outbound is the carry command.
type Outbound struct {
	Uplink       string
	Dir, DataDir string
	Out, Remarks io.Writer
	// Start runs Source.Carry, in this process or in the gateway's.
	Start func(ctx context.Context, store func(Step) error) (Result, error)
}

// Run stores the files and says what was done. When ctx ends, it finishes the file in hand.
func (o Outbound) Run(ctx context.Context) error {
	folder, bar := &Folder{Parent: o.Dir}, newProgress(o.Remarks)
	var remark string
	var last *Step
	var written, held uint64
	result, err := o.Start(context.WithoutCancel(ctx), func(step Step) (err error) {
		if last == nil { // the uplink is known by now, so a typing error makes no folder
			if remark, err = Prepare(o.Dir, o.DataDir); err != nil {
				return err
			}
		}
		switch last = &step; {
		case ctx.Err() != nil:
			return errInterrupted
		case step.Settling:
			held = max(held, step.Inbox)
			bar.show("dating what waited for NTP", held-step.Inbox, held, "messages")
		case len(step.Data) == 0:
			bar.show("carrying", step.Delivered, step.Delivered+step.Pending, "readings")
		default:
			if err = checkDecodes(step.Data); err == nil {
				err = folder.Add(step.Contents, step.Data)
			}
			if err == nil {
				written += step.Readings
			}
		}
		return err
	})
	bar.clear()
	if remark != "" && folder.Files > 0 {
		fmt.Fprintln(o.Remarks, remark)
	}
	if err != nil {
		return o.failure(err, last, folder)
	}
	o.remarkOn(result, folder)
	if folder.Files == 0 {
		fmt.Fprintf(o.Out, "%s has nothing to carry\n", o.Uplink)
		return nil
	}
	next := "unmount the stick"
	if remark != "" {
		next = "copy that folder to the collector"
	}
	fmt.Fprintf(o.Out, "carried %s of %s to %s, in %s; now %s, and run `tidemark import DIR` on the collector\n",
		status.Count(written, "reading"), o.Uplink, folder.Path, status.Count(folder.Files, "file"), next)
	return nil
}

// checkDecodes keeps a batch that no collector could read from counting as delivered.
func checkDecodes(data []byte) (err error) {
	if event.IsBatch(data) {
		_, err = event.DecodeBatch(data)
	}
	return err
}

func (o Outbound) failure(err error, last *Step, folder *Folder) error {
	switch {
	case last == nil:
		return err
	case folder.Files == 0:
		return fmt.Errorf("%w\nnothing was carried, and the backlog is still in the gateway", err)
	}
	return fmt.Errorf("%w\ncarried %s to %s, so keep it for `tidemark import`; %d more stay in the gateway for the next `tidemark carry`",
		err, status.Count(last.Delivered, "reading"), folder.Path, last.Pending+last.Inbox)
}

func (o Outbound) remarkOn(result Result, folder *Folder) {
	switch waiting := status.Count(result.Inbox, "message"); {
	case result.Inbox > 0 && result.HoldForever:
		fmt.Fprintf(o.Remarks, "not carried: %s waiting for NTP, as hold = \"forever\" asks; let the gateway reach a time server, or change hold, and carry again\n", waiting)
	case result.Inbox > 0:
		fmt.Fprintf(o.Remarks, "not carried: %s waiting to be dated, for the next carry or the link\n", waiting)
	}
	if result.Direct && folder.Files > 0 {
		fmt.Fprintf(o.Remarks, "%s does not send to a collector; import into one that has the same [[uplink]], and that delivers them\n", o.Uplink)
	}
}
