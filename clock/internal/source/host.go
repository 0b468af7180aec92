package source

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	maxHostServers = 5
	maxIncludes    = 4 // deep
)

// Where time daemons and DHCP clients write servers down. Paths have no leading slash, as in io/fs.
var (
	daemonFiles = []string{
		"run/chrony-dhcp/*.sources", "var/lib/dhcp/chrony.servers.*",
		"run/ntpsec/ntp.conf.dhcp", "run/ntp.conf.dhcp", "var/lib/ntp/ntp.conf.dhcp",
		"etc/chrony/chrony.conf", "etc/chrony.conf", "etc/chrony/conf.d/*.conf", "etc/chrony/sources.d/*.sources",
		"etc/ntpsec/ntp.conf", "etc/ntpsec/ntp.d/*.conf", "etc/ntp.conf", "etc/openntpd/ntpd.conf", "etc/ntpd.conf",
	}
	networkdFiles  = []string{"run/systemd/netif/state", "run/systemd/netif/leases/*"}
	systemdFolders = []string{"etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd"} // the first wins
)

// HostServers returns the NTP servers that the machine under root is set up to use.
func HostServers(root fs.FS) []string {
	named, fallback := timesyncd(root)
	for _, file := range glob(root, networkdFiles...) {
		for _, line := range lines(root, file) {
			if value, ok := strings.CutPrefix(line, "NTP="); ok {
				named = append(named, strings.Fields(value)...)
			}
		}
	}
	named = append(named, daemonServers(root, daemonFiles, maxIncludes)...)
	if len(named) == 0 {
		named = fallback
	}
	var servers []string
	for _, server := range named {
		if len(servers) < maxHostServers && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

func glob(root fs.FS, patterns ...string) []string {
	var files []string
	for _, pattern := range patterns {
		found, _ := fs.Glob(root, strings.TrimPrefix(pattern, "/")) // a bad pattern names no file
		files = append(files, found...)
	}
	return files
}

// lines returns a file's lines without comments; none if it cannot be read.
func lines(root fs.FS, file string) []string {
	text, _ := fs.ReadFile(root, file)
	var all []string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		all = append(all, strings.TrimSpace(line))
	}
	return all
}

// timesyncdFiles lists the main file, then the drop-ins in the order in which systemd applies them.
func timesyncdFiles(root fs.FS) []string {
	var main, dropIns []string
	for _, folder := range systemdFolders {
		main = append(main, glob(root, folder+"/timesyncd.conf")...)
		dropIns = append(dropIns, glob(root, folder+"/timesyncd.conf.d/*.conf")...)
	}
	byName := func(a, b string) int { return strings.Compare(path.Base(a), path.Base(b)) }
	slices.SortStableFunc(dropIns, byName)
	dropIns = slices.CompactFunc(dropIns, func(a, b string) bool { return byName(a, b) == 0 })
	return slices.Concat(main[:min(1, len(main))], dropIns)
}

func timesyncd(root fs.FS) (servers, fallback []string) {
	lists := map[string]*[]string{"NTP": &servers, "FallbackNTP": &fallback}
	for _, file := range timesyncdFiles(root) {
		for _, line := range lines(root, file) {
			key, value, _ := strings.Cut(line, "=")
			list := lists[strings.TrimSpace(key)]
			if list == nil {
				continue
			}
			if value == "" { // an empty assignment clears the list
				*list = nil
			}
			*list = append(*list, strings.Fields(value)...)
		}
	}
	return servers, fallback
}

// daemonServers reads files in the syntax that chrony and the ntpds share.
func daemonServers(root fs.FS, patterns []string, depth int) (servers []string) {
	if depth == 0 {
		return nil
	}
	for _, file := range glob(root, patterns...) {
		for _, line := range lines(root, file) {
			words := slices.DeleteFunc(strings.Fields(line), func(w string) bool { return w == "-4" || w == "-6" })
			if len(words) < 2 {
				continue
			}
			switch strings.ToLower(words[0]) {
			case "server", "servers", "pool":
				servers = append(servers, serverOf(words[1], words[2:])...)
			case "include", "includefile":
				servers = append(servers, daemonServers(root, words[1:2], depth-1)...)
			case "confdir":
				servers = append(servers, daemonServers(root, inFolders(words[1:], "*.conf"), depth-1)...)
			case "sourcedir":
				servers = append(servers, daemonServers(root, inFolders(words[1:], "*.sources"), depth-1)...)
			}
		}
	}
	return servers
}

func inFolders(folders []string, pattern string) (patterns []string) {
	for _, folder := range folders {
		patterns = append(patterns, path.Join(folder, pattern))
	}
	return patterns
}

func serverOf(host string, options []string) []string {
	// 127.127.x.x is ntpd's name for a clock attached to the machine.
	if strings.HasPrefix(host, "127.127.") || slices.Contains(options, "noselect") {
		return nil
	}
	if i := slices.Index(options, "port"); i >= 0 && i+1 < len(options) {
		if strings.Contains(host, ":") {
			host = "[" + host + "]"
		}
		host += ":" + options[i+1]
	}
	return []string{host}
}
