package config

import (
	"fmt"
	"maps"
	"slices"
)

// Reload reads the file of a running gateway again. The result has the new sources, windows,
// subscriptions, uplinks, downlinks and secrets, and else what is running. The keys that have
// changed and need a restart are named.
func (c *Config) Reload(role Role) (next *Config, needRestart []string, err error) {
	if c.Path == "" {
		return c, nil, nil
	}
	text, err := readFile(c.Path)
	if err != nil {
		return nil, nil, &Error{File: c.Path, Problem: err.Error()}
	}
	fresh, err := parseFor(c, c.Path, text, role)
	if err != nil {
		return nil, nil, err
	}
	next = new(*c)
	next.Sources, next.Windows, next.Subscribe, next.Uplinks, next.Remarks = fresh.Sources, fresh.Windows, fresh.Subscribe, fresh.Uplinks, fresh.Remarks
	next.ShowValues = fresh.ShowValues
	for i := range next.Uplinks {
		next.Uplinks[i].Delivery.UseCorrectedTime = c.Watermark.Corrected
	}
	was, is := c.fixedSettings(), fresh.fixedSettings()
	next.Listen = slices.Clone(c.Listen)
	for i := range next.Listen {
		running := &next.Listen[i]
		j := slices.IndexFunc(fresh.Listen, func(l Listen) bool { return *l.URL == *running.URL })
		if j < 0 {
			continue
		}
		l := fresh.Listen[j]
		fresh.Listen = slices.Delete(fresh.Listen, j, j+1) // several may ask for any free port
		if l.TokensFile != "" {                            // this must not wait for a restart
			running.AllowAnonymous = false
		}
		running.addFixedSettings(was)
		l.addFixedSettings(is)
		l.MaxMessageSize, l.MaxConnections = running.MaxMessageSize, running.MaxConnections
		if isMQTT(l.URL) {
			*running = l
		} else {
			running.Token, running.TokensFile = l.Token, l.TokensFile
		}
	}
	for _, key := range slices.Sorted(maps.Keys(was)) {
		if was[key] != is[key] {
			needRestart = append(needRestart, key)
		}
	}
	return next, needRestart, nil
}

// fixedSettings has the value of each key that only a start applies.
func (c *Config) fixedSettings() map[string]string {
	var addresses []string
	for _, l := range c.Listen {
		addresses = append(addresses, l.URL.String())
	}
	slices.Sort(addresses)
	return map[string]string{
		"id": c.ID, "data_dir": c.DataDir, "status.address": c.StatusAddress, "listen.url": fmt.Sprint(addresses),
		"clock.servers": fmt.Sprint(c.Clock.Servers), "clock.poll": c.Clock.Poll.String(), "clock.max_error": c.Clock.MaxError.String(),
		"clock.hold": fmt.Sprint(c.Clock.Hold, c.Clock.HoldForever), "clock.skew_tolerance": fmt.Sprint(c.Clock.SkewTolerance, c.Clock.StrictSkew),
		"buffer.max_size": fmt.Sprint(int64(c.Buffer.MaxSize)), "buffer.when_full": fmt.Sprint(c.Buffer.DropOldest), "buffer.retain": c.Buffer.Retain.String(),
		"watermark.max_out_of_order": c.Watermark.MaxOutOfOrder.String(), "watermark.idle_after": c.Watermark.IdleAfter.String(),
		"watermark.time": fmt.Sprint(c.Watermark.Corrected),
	}
}

func (l Listen) addFixedSettings(to map[string]string) {
	to["listen.max_message_size"] += fmt.Sprintln(int64(l.MaxMessageSize))
	to["listen.max_connections"] += fmt.Sprintln(l.MaxConnections)
	if !isMQTT(l.URL) {
		to["listen.cert_file"] += fmt.Sprintln(l.TLS.CertFile)
		to["listen.key_file"] += fmt.Sprintln(l.TLS.KeyFile)
		to["listen.client_ca_file"] += fmt.Sprintln(l.TLS.CAFile)
		to["listen.legacy_ciphers"] += fmt.Sprintln(l.LegacyCiphers)
		to["listen.allow_anonymous"] += fmt.Sprintln(l.AllowAnonymous)
	}
}
