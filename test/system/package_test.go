//go:build system && linux

package system

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-iot/tidemark/test/internal/rig"
)

const (
	configFile = "/etc/tidemark/tidemark.toml"
	lowPort    = "127.0.0.1:883" // needs the unit's one capability
)

// site is a machine with the package installed, a device's password and an uplink.
type site struct {
	*machine
	upstream *rig.Upstream
	config   string
	acked    int
}

func newBareMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.run("systemctl disable --now mosquitto")
	return m
}

func newSite(t *testing.T) *site {
	s := &site{machine: newBareMachine(t), upstream: rig.StartUpstream(t)}
	s.config = fmt.Sprintf(`data_dir = "/var/lib/tidemark"
[[listen]]
url = "mqtt://%s"
password_file = "passwd"
[[uplink]]
name = "cloud"
url = %q
token = "${CLOUD_TOKEN}"
`, lowPort, s.upstream.URL)
	s.install(oldVersion)
	s.run("echo first | tidemark passwd /etc/tidemark/passwd sensor")
	s.write("/etc/tidemark/environment", "CLOUD_TOKEN=s3cret\n")
	s.write(configFile, s.config)
	s.run("chmod 600 /etc/tidemark/environment; systemctl restart tidemark")
	return s
}

func login(user, password string) (*rig.Publisher, error) {
	return rig.Dial(lowPort, rig.PublisherOptions{ClientID: user, Username: user, Password: password})
}

// publish sends numbered readings until count are acknowledged or the connection ends.
func (s *site) publish(count int) error {
	device, err := login("sensor", "first")
	if err != nil {
		return err
	}
	for n := s.acked; n < s.acked+count && err == nil; n++ {
		err = device.Publish("plant/m1", fmt.Appendf(nil, `{"n":%d}`, n))
	}
	if err == nil {
		err = device.Flush()
	}
	device.Close()
	s.acked += device.Acked()
	return err
}

// buildBacklog takes the upstream down and publishes.
func (s *site) buildBacklog(count int) {
	s.t.Helper()
	s.upstream.Fail(503)
	must(s.t, s.publish(count))
}

// expectAllUpstream brings the upstream back, and waits for every acknowledged reading.
func (s *site) expectAllUpstream() {
	s.t.Helper()
	s.upstream.Fail(0)
	s.upstream.WaitForReadings(s.acked)
	rig.Until(s.t, "every acknowledged reading", func() bool {
		next := 0
		for _, record := range s.upstream.Readings() {
			if string(record.Reading.Payload) == fmt.Sprintf(`{"n":%d}`, next) {
				next++
			}
		}
		return next >= s.acked
	})
}

func TestInstall_StartsSandboxedWithNoNetwork(t *testing.T) {
	m := newBareMachine(t)
	m.install(oldVersion)
	m.expectService("active", "enabled")
	m.expect("stat --format %U /proc/"+m.property("MainPID"), "tidemark")
	m.run(`mosquitto_pub -h 127.0.0.1 -q 1 -t plant/m1 -m '{"temperature":84}'`)
	rig.Until(t, "the reading in the log", func() bool { return strings.Contains(m.run("tidemark read"), `"temperature":84`) })
	m.run("tidemark status && tidemark check && tidemark verify")
	m.run("cd /usr/share; test -s bash-completion/completions/tidemark -a -s doc/tidemark/copyright -a -s doc/tidemark/docs/install.md")

	if complaints := m.run("systemd-analyze verify --man=no tidemark.service"); complaints != "" {
		t.Errorf("systemd-analyze verify: %s", complaints)
	}
	report := m.run("systemd-analyze security --threshold=20 tidemark.service") // in tenths
	t.Log(report[strings.LastIndexByte(report, '\n')+1:])

	// The sandbox must not hide the host's NTP servers, its identity or the kernel's sync state.
	rig.Until(t, "an answer from the host's NTP server", func() bool { return strings.Contains(m.run("tidemark status --json"), `"quality":"synced"`) })
	id, _, _ := strings.Cut(strings.SplitAfter(m.run("echo 1 | tidemark try --topic a"), `"gateway":`)[1], ",")
	m.expect("tidemark status --json", `"gateway":`+id)
	m.write(configFile, "data_dir = \"/var/lib/tidemark\"\n[clock]\nservers = [\"kernel\"]\n")
	m.run("systemctl restart tidemark")
	rig.Until(t, "the kernel's sync state", func() bool {
		status := m.run("tidemark status --json")
		return strings.Contains(status, `"source":"kernel"`) ||
			strings.Contains(status, "clock is not synchronised") || strings.Contains(status, "time daemon does not say")
	})
}

func TestInstall_InPlaceOfMosquitto(t *testing.T) {
	const publish = "mosquitto_pub -h 127.0.0.1 -q 1 -u sensor -P first -t plant/m1 -m 84"
	m, upstream := newMachine(t), rig.StartUpstream(t)
	m.write("/etc/mosquitto/conf.d/site.conf", "listener 1883 127.0.0.1\npassword_file /etc/mosquitto/passwd\n")
	m.run("cd /etc/mosquitto; mosquitto_passwd -c -b passwd sensor first; chown mosquitto: passwd; chmod 600 passwd; systemctl restart mosquitto")
	if said := m.install(oldVersion); !strings.Contains(said, "from-mosquitto.md") {
		t.Errorf("the installation said:\n%s", said)
	}
	m.install(newVersion)
	m.expectService("inactive", "disabled")
	m.run(publish)

	m.write(configFile, fmt.Sprintf(`data_dir = "/var/lib/tidemark"
[[listen]]
url = "mqtt://127.0.0.1:1883"
password_file = "passwd"
[[uplink]]
url = %q
`, upstream.URL))
	m.run(`install -m 640 /etc/mosquitto/passwd /etc/tidemark/
		runuser -u tidemark -- tidemark check --connect
		systemctl disable --now mosquitto
		systemctl enable --now tidemark`)
	m.run(publish)
	upstream.WaitForReadings(1)
	m.install(newVersion)
	m.expectService("active", "enabled")
}

func TestReload_TakesANewPassword(t *testing.T) {
	s := newSite(t)
	pid := s.property("MainPID")
	s.run("echo second | tidemark passwd /etc/tidemark/passwd meter")
	if _, err := login("meter", "second"); err == nil {
		t.Fatal("the new user got in before the reload")
	}
	s.run("systemctl reload tidemark")
	rig.Until(t, "the reload", func() bool { return strings.Contains(s.run("journalctl --unit tidemark"), "reloaded") })
	meter, err := login("meter", "second")
	must(t, err)
	meter.Close()
	must(t, s.publish(100))
	s.expectAllUpstream()
	if s.property("MainPID") != pid {
		t.Error("the reload restarted the gateway")
	}
	if journal := s.run("journalctl --unit tidemark; tidemark status --json"); strings.Contains(journal, "s3cret") {
		t.Errorf("the token is in the journal or the status:\n%s", journal)
	}
}

func TestWatchdog_RestartsAHungGateway(t *testing.T) {
	s := newSite(t)
	pid := s.property("MainPID")
	s.buildBacklog(500)
	fed := s.property("WatchdogTimestampMonotonic")
	rig.Until(t, "the watchdog to be fed in an outage", func() bool { return s.property("WatchdogTimestampMonotonic") != fed })
	rig.Until(t, "the backlog in systemctl status", func() bool { return strings.Contains(s.property("StatusText"), "500") })
	t.Log(s.property("StatusText"))

	s.run("kill -STOP " + pid)
	rig.Until(t, "a restart", func() bool { return s.property("NRestarts") == "1" && s.property("ActiveState") == "active" })
	s.expect("journalctl --unit tidemark", "Watchdog timeout")
	must(t, s.publish(500))
	s.expectAllUpstream()
}

func TestRestart_NeverGivesUp(t *testing.T) {
	const pastSystemdsLimit = "6"
	s := newSite(t)
	s.run("mv /etc/tidemark/passwd /root; systemctl restart tidemark || true")
	rig.Until(t, "many restarts", func() bool { return s.property("NRestarts") == pastSystemdsLimit })
	s.run("mv /root/passwd /etc/tidemark")
	rig.Until(t, "a good start", func() bool { return s.property("ActiveState") == "active" })
	must(t, s.publish(10))
	s.expectAllUpstream()
}

func TestUpgrade_LosesNothing(t *testing.T) {
	s := newSite(t)
	s.buildBacklog(20_000)
	cutOff := make(chan struct{})
	go func() {
		defer close(cutOff)
		for s.publish(100) == nil {
		}
	}()
	s.install(newVersion)
	<-cutOff
	s.expectService("active", "enabled")
	s.expect("tidemark status --json", `"version":"`+newVersion+`"`)
	s.expect("cat "+configFile, strings.TrimSpace(s.config))

	s.powerOff()
	s.boot()
	s.expectService("active", "enabled")
	must(t, s.publish(100))
	s.expectAllUpstream()
	t.Logf("%d readings were acknowledged, and all arrived", s.acked)

	s.run("systemctl disable --now tidemark")
	s.install(newVersion)
	s.expectService("inactive", "disabled")
}

func TestRootCommands_LeaveTheBufferToTheService(t *testing.T) {
	s := newSite(t)
	must(t, s.publish(300))
	s.expectAllUpstream()
	s.run("systemctl stop tidemark")
	s.run(`umask 077; set -a; . /etc/tidemark/environment
		tidemark status || true
		tidemark verify; tidemark read >/dev/null
		tidemark replay --uplink cloud --from start
		rm /etc/tidemark/passwd; echo first | tidemark passwd /etc/tidemark/passwd sensor`)
	if foreign := s.run("find /var/lib/tidemark ! -user tidemark"); foreign != "" {
		t.Errorf("the service does not own:\n%s", foreign)
	}
	s.run("systemctl start tidemark")
	rig.Until(t, "the replay", func() bool { return len(rig.OnlyReadings(s.upstream.Records())) >= 600 })
	must(t, s.publish(10))
	s.expectAllUpstream()
}

// This follows docs/install.md.
func TestBuffer_MovesToAnotherDisk(t *testing.T) {
	s := newSite(t)
	s.buildBacklog(1000)
	s.run("systemctl stop tidemark; mkdir /mnt/ssd; mv /var/lib/tidemark /mnt/ssd/")
	s.write("/etc/systemd/system/tidemark.service.d/override.conf", "[Unit]\nRequiresMountsFor=/mnt/ssd\n[Service]\nReadWritePaths=/mnt/ssd/tidemark\n")
	s.write(configFile, strings.Replace(s.config, "/var/lib/", "/mnt/ssd/", 1))
	s.run("systemctl daemon-reload; systemctl start tidemark")
	s.expectAllUpstream()
	s.run("systemd-run --quiet --wait --uid=tidemark -p EnvironmentFile=/etc/tidemark/environment tidemark check --connect")
}

func TestRemoval_KeepsTheBuffer(t *testing.T) {
	s := newSite(t)
	s.buildBacklog(1000)
	s.run("dpkg --remove tidemark")
	s.expectService("inactive", "")
	s.install(oldVersion)
	s.expectService("active", "enabled")
	must(t, s.publish(1000))

	s.expect("dpkg --purge tidemark", "/var/lib/tidemark is kept")
	s.run("test ! -e " + configFile + " -a ! -L /etc/systemd/system/multi-user.target.wants/tidemark.service")
	s.install(newVersion)
	s.write(configFile, s.config)
	s.run("systemctl restart tidemark")
	s.expectAllUpstream()
}
