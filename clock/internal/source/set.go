package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/clock/internal/timeline"
)

// Kernel is the name under which the kernel's sync state counts as a server.
const Kernel = "kernel"

const (
	// How long a hurried round waits for the others once one server has answered.
	grace = 750 * time.Millisecond

	// A silent public server gets a few quick tries, then one query a publicRest.
	quickTries = 4
	publicRest = 64 * time.Second

	rateRest    = 64 * time.Second // doubles with each RATE
	longestRest = 24 * time.Hour   // also the rest after DENY or RSTR
)

// Server is what is known about one server.
type Server struct {
	Address string
	Problem error // of its last query

	asked     bool
	public    bool
	attempt   int
	failures  int
	failedAt  time.Duration
	kissRest  time.Duration
	kissUntil time.Duration
	outvoted  bool // by a majority, and it has not agreed since
}

func (s *Server) resting(now time.Duration) bool {
	return s.kissRest > 0 && now < s.kissUntil ||
		s.public && s.failures >= quickTries && now < s.failedAt+publicRest
}

func (s *Server) note(r Reply, now time.Duration) {
	s.asked, s.Problem, s.public = true, r.Err, r.Public
	switch r.Kiss {
	case "":
	case "RATE":
		s.kissRest = min(max(rateRest, 2*s.kissRest), longestRest)
		s.kissUntil = now + s.kissRest
	default:
		s.kissRest, s.kissUntil = longestRest, now+longestRest
	}
	if r.Err == nil {
		s.failures, s.kissRest = 0, 0
		return
	}
	s.attempt++
	s.failures++
	s.failedAt = now
}

// Set is the servers of one gateway. It is for one goroutine.
type Set struct {
	// List returns the servers to ask, and those to ask only if none of them answers.
	List    func() (servers, fallback []string)
	Query   func(context.Context, Request) Reply
	Elapsed func() time.Duration

	servers []*Server
}

// Round says how to ask.
type Round struct {
	Timeout time.Duration
	Hurry   bool             // do not wait long for the others once one has answered
	Known   *timeline.Anchor // the last accepted answer, if any
}

// Outcome is the result of a Round.
type Outcome struct {
	Answer   *Answer // nil if there is none to believe
	Heard    bool    // some server answered
	Public   bool    // one of those is outside the site
	CutShort bool    // a slower server might have changed the vote
}

// Servers returns the state of each server that has been asked.
func (s *Set) Servers() []Server {
	var all []Server
	for _, server := range s.servers {
		if server.asked {
			all = append(all, *server)
		}
	}
	return all
}

// Wake lets silent servers be tried again at once. A kiss-of-death still holds.
func (s *Set) Wake() {
	for _, server := range s.servers {
		server.failures = min(server.failures, quickTries-1)
	}
}

// Ask queries all servers at once and takes a vote.
func (s *Set) Ask(ctx context.Context, round Round) Outcome {
	servers, fallback := s.List()
	old := s.servers
	s.servers = nil
	answers, cutShort := s.collect(ctx, s.enrol(servers, old), round)
	if len(answers) == 0 {
		answers, cutShort = s.collect(ctx, s.enrol(fallback, old), round)
	}
	outcome := Outcome{Heard: len(answers) > 0, CutShort: cutShort}
	outcome.Public = slices.ContainsFunc(answers, func(a Answer) bool { return find(s.servers, a.Address).public })
	if winners := s.pickWinners(answers, round.Known); len(winners) > 0 {
		best := combine(winners)
		outcome.Answer = &best
	}
	return outcome
}

func find(servers []*Server, address string) *Server {
	if i := slices.IndexFunc(servers, func(s *Server) bool { return s.Address == address }); i >= 0 {
		return servers[i]
	}
	return nil
}

// enrol adds servers to the set, each once and with its history, and returns those that may be asked now.
func (s *Set) enrol(addresses []string, old []*Server) (ready []*Server) {
	for _, address := range addresses {
		if find(s.servers, address) != nil {
			continue
		}
		server := find(old, address)
		if server == nil {
			server = &Server{Address: address}
		}
		s.servers = append(s.servers, server)
		if !server.resting(s.Elapsed()) {
			ready = append(ready, server)
		}
	}
	return ready
}

func (s *Set) collect(ctx context.Context, servers []*Server, round Round) (answers []Answer, cutShort bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		server *Server
		reply  Reply
	}
	results := make(chan result)
	for _, server := range servers {
		req := Request{Address: server.Address, Attempt: server.attempt, Timeout: round.Timeout}
		go func() { results <- result{server, s.Query(ctx, req)} }()
	}
	for range servers {
		r := <-results
		if r.reply.Err != nil && r.reply.Kiss == "" && ctx.Err() != nil {
			cutShort = true // no fault of the server's
			continue
		}
		r.server.note(r.reply, s.Elapsed())
		if r.reply.Err != nil {
			continue
		}
		answers = append(answers, Answer{r.server.Address, r.reply.Anchor})
		if round.Hurry && len(answers) == 1 {
			defer time.AfterFunc(grace, cancel).Stop()
		}
	}
	return answers, cutShort
}

// pickWinners takes the vote, and notes each loser's problem.
func (s *Set) pickWinners(answers []Answer, known *timeline.Anchor) []Answer {
	winners, majority := vote(answers, known)
	// Proven liars do not get their way by outliving the others.
	proven := !slices.ContainsFunc(winners, func(a Answer) bool { return !find(s.servers, a.Address).outvoted })
	if len(winners) > 0 && proven && known != nil && !known.Allows(winners[0].Anchor) {
		return s.rejectAll(answers, errors.New("was outvoted, and still disagrees; set its clock, or remove it"))
	}
	if len(winners) == 0 {
		return s.rejectAll(answers, errors.New("the servers disagree and none has a majority; remove the wrong one, or add another"))
	}
	for _, a := range answers {
		server := find(s.servers, a.Address)
		if slices.Contains(winners, a) {
			server.outvoted = false
			continue
		}
		server.outvoted = server.outvoted || majority
		apart := (a.Offset - winners[0].Offset).Abs().Round(100 * time.Millisecond)
		server.Problem = &Dissent{Apart: apart}
	}
	return winners
}

func (s *Set) rejectAll(answers []Answer, problem error) []Answer {
	for _, a := range answers {
		find(s.servers, a.Address).Problem = problem
	}
	return nil
}

// Dissent is the problem of a server that lost the vote.
type Dissent struct{ Apart time.Duration }

func (d *Dissent) Error() string {
	return fmt.Sprintf("outvoted: it differs from the others by %v; set its clock, or remove it", d.Apart)
}
