package status

import (
	"fmt"
	"slices"
)

func (s *Status) warnOfClock() {
	c := s.Clock
	// Where no uplink answers, NTP's silence is most likely the same outage.
	offline := !slices.ContainsFunc(s.Uplinks, func(u Uplink) bool { return u.Connected })
	severity := noticeIf(offline || s.starting(), Warn)
	const fix = "Let UDP port 123 through, or name a reachable server in `servers` under `[clock]`. `tidemark check --connect` tries each."
	switch trouble := c.trouble(); {
	case c.Holding:
		s.warn(Warning{
			Code: waitingForNTP, Severity: severity, Fix: fix,
			Cause:    "Messages are stored and acknowledged, and wait for NTP to date them (" + fmt.Sprint(s.Buffer.Inbox) + " so far)." + trouble,
			headline: safeBut + "delivery is held until NTP answers", action: "check the NTP servers",
		})
	case c.Quality == "unverified" || c.Quality == "estimated":
		basis := "the system clock, which nothing has confirmed"
		if c.Quality == "estimated" {
			basis = "devices whose clocks are trusted"
		}
		s.warn(Warning{
			Code: clockUnverified, Severity: severity, Fix: fix,
			Cause:    "NTP has not answered since the boot, so ingestion times come from " + basis + "." + trouble,
			headline: safeBut + "its times are " + c.Quality, action: "check the NTP servers",
		})
	case trouble != "":
		s.warn(Warning{Code: ntpSilent, Severity: Notice, Fix: fix, Cause: fmt.Sprintf("The time is known to within %d ms.%s", c.ErrorMS, trouble)})
	case c.MaxError > 0 && c.ErrorMS > c.MaxError.Milliseconds():
		s.warn(Warning{
			Code: clockImprecise, Severity: Notice,
			Cause: fmt.Sprintf("%s gives the time only to within %d ms, which is over `max_error`.", name(c.Source), c.ErrorMS),
			Fix:   "Name a nearby NTP server in `servers` under `[clock]`, or raise `max_error`.",
		})
	}
	if c.State != "" && c.State != "ok" {
		s.warn(Warning{
			Code: systemClock, Severity: Notice,
			Cause: "The system clock is " + skew(c.SkewMS) + ". Records go by NTP and are right; the system's own logs are not.",
			Fix:   "Turn on the system's time service, as with `sudo timedatectl set-ntp true`.",
		})
	}
}

// trouble is a further sentence on the first server that gives no time, or empty.
func (c Clock) trouble() string {
	failing := slices.DeleteFunc(slices.Clone(c.Servers), func(server Server) bool { return server.Problem == "" })
	if len(failing) == 0 {
		return ""
	}
	return " No time from " + name(failing[0].Address) + andMore(len(failing), "server") + ": " + message(failing[0].Problem) + "."
}
