package node

import "github.com/tidemark-iot/tidemark/gateway/internal/node/control"

// Handlers lists the commands that are declared in files of their own, one a line.
func (r running) Handlers() []control.Handler {
	return []control.Handler{
		Forget.Handle(r.forget),
		r.carryHandler(),
		Import.Handle(r.importFile),
	}
}
