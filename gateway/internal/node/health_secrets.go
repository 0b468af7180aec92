package node

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/gateway/internal/config"
)

// urlParts finds a URL's scheme and host. A secret may be in any other part, as in a webhook's path.
var urlParts = regexp.MustCompile(`([a-z]+://)(?:[^\s"/]*@)?([^\s"/?#]+)(?:[/?#][^\s"]*[^\s".:,;)])?`)

// withoutSecrets is for a text that leaves the site. A far end's error may repeat what it was sent.
func withoutSecrets(cfg *config.Config, text string) string {
	const shortest = 4 // a shorter one would turn up in ordinary words
	var secrets []string
	for _, u := range cfg.Uplinks {
		secrets = slices.AppendSeq(append(secrets, u.Delivery.Password, u.Delivery.Token), maps.Values(u.Delivery.Headers))
	}
	for _, s := range cfg.Subscribe {
		secrets = append(secrets, s.Password)
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may be part of another
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "xxxxx")
		}
	}
	return urlParts.ReplaceAllString(text, "$1$2")
}
