package uplink

import (
	"cmp"
	"strings"

	"github.com/tidemark-iot/tidemark/uplink/internal/httppost"
	"github.com/tidemark-iot/tidemark/uplink/internal/influx"
	"github.com/tidemark-iot/tidemark/uplink/internal/jsonl"
	"github.com/tidemark-iot/tidemark/uplink/internal/kafka"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
	"github.com/tidemark-iot/tidemark/uplink/internal/mqtt"
	"github.com/tidemark-iot/tidemark/uplink/internal/postgres"
)

const maxFileSize = 64 << 20

func newDialer(c Config) *link.Dialer {
	return &link.Dialer{TLS: c.TLS, Now: c.Now, Meter: new(link.Meter)}
}

// newBackend takes a valid Config with its defaults filled in.
func newBackend(c Config, dialer *link.Dialer) (link.Backend, error) {
	switch c.transport() {
	case overMQTT:
		return newMQTT(c, dialer)
	case overHTTP:
		return newHTTP(c, dialer)
	case overKafka:
		return newKafka(c, dialer), nil
	case overPostgres:
		server, err := postgres.ParseURL(c.URL)
		return &postgres.Backend{Dialer: dialer, Server: server, Username: c.Username, Password: c.Password, Timeout: c.Timeout}, err
	case overFile:
		label := cmp.Or(strings.Trim(c.Gateway+"-"+c.Name, "-"), "tidemark")
		return &jsonl.Files{Dir: c.directory(), Label: label, MaxSize: maxFileSize, Now: c.Now, Meter: dialer.Meter}, nil
	default:
		return &jsonl.Stream{Out: c.Stdout, Meter: dialer.Meter}, nil
	}
}

func newMQTT(c Config, dialer *link.Dialer) (link.Backend, error) {
	topic, err := c.topicTemplate()
	if err != nil {
		return nil, err
	}
	return &mqtt.Backend{
		Dialer: dialer, URL: c.URL, MQTT5: c.MQTT5, Prefixes: c.Prefixes, NoRetain: c.NoRetain,
		ClientID: c.ClientID, Username: c.Username, Password: c.Password,
		Gateway: c.Gateway, Topic: topic, Timeout: c.Timeout,
		Content: map[Format]mqtt.Content{JSON: mqtt.Record, CBOR: mqtt.Batch, Raw: mqtt.Original}[c.Format],
	}, nil
}

func newHTTP(c Config, dialer *link.Dialer) (link.Backend, error) {
	body := httpBody(c)
	if c.Format == Influx {
		measurement, err := influx.ParseMeasurement(c.Measurement)
		if err != nil {
			return nil, err
		}
		body = influx.New(influx.Settings{
			URL: c.URL, Measurement: measurement, Corrected: c.UseCorrectedTime, MaxSize: int(c.MaxMessageSize), Logger: c.Logger.With("uplink", c.Name),
		}).Body(body)
	}
	credentials := httppost.Credentials{Username: c.Username, Password: c.Password, Token: c.Token, Headers: c.Headers}
	backend := httppost.New(dialer, c.URL, body, credentials)
	if backend.Linger = c.Linger; c.Format != Influx {
		backend.Gateway = c.Gateway
	}
	return backend, nil
}

func httpBody(c Config) httppost.Body {
	if c.Format == CBOR {
		// With one request in flight, the batch size sets the speed on a long link.
		return httppost.Body{
			ContentType: "application/octet-stream", MaxRecords: 12288, MaxWeight: 5 << 20,
			NewEncoder: func() link.Encoder { return new(link.Batches) },
		}
	}
	body := httppost.Body{
		ContentType: "application/x-ndjson", MaxRecords: 4096, MaxWeight: 3 << 19,
		NewEncoder: func() link.Encoder { return new(link.Lines) },
	}
	if c.Compression != compressNone {
		body.Encoding = string(c.Compression)
	}
	return body
}

func newKafka(c Config, dialer *link.Dialer) link.Backend {
	return &kafka.Backend{
		Dialer: dialer, Seeds: strings.Split(c.URL.Host, ","), Secure: c.URL.Scheme == "kafkas",
		Topic: strings.TrimPrefix(c.URL.Path, "/"), ClientID: c.ClientID,
		SASL: strings.ToLower(c.SASL), Username: c.Username, Password: c.Password,
		Compression: string(c.Compression), MaxSize: c.MaxMessageSize,
		Timeout: c.Timeout, Corrected: c.UseCorrectedTime,
	}
}
