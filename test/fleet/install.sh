#!/bin/sh
# Puts Kafka, Flink, Spark, Beam, InfluxDB and Mosquitto where the fleet tests look for them.
# Needs a JDK 17 or 21, Maven, Python 3.10 or later with venv, and Debian's apt-get, but not root.
# A part is installed again only when the files that define it have changed.
#
# usage: install.sh [kafka] [flink] [flinksql] [spark] [beam] [influxdb] [mosquitto]    (default: all)
set -eu

here=$(cd "$(dirname "$0")" && pwd)
examples=$here/../../examples
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/fleet
# Debian's own revision follows this, and differs between its releases.
influxdb_version=1.6.7
# The jars of Flink's distribution, SQL client included, as its makers publish them for Python.
flink_libraries=apache-flink-libraries==2.2.1

need() {
	for program; do
		command -v "$program" >/dev/null || {
			echo "install.sh: $program is missing; install it and run this again" >&2
			exit 1
		}
	done
}

maven() {
	need java mvn
	mvn --batch-mode --quiet "$@"
}

# copy_jars POM FOLDER
copy_jars() {
	maven --file "$1" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$2"
}

# sources EXAMPLE
sources() { find "$examples/$1/pom.xml" "$examples/$1/src" -type f -exec cat {} +; }

# build EXAMPLE
build() {
	cp -R "$examples/$1/pom.xml" "$examples/$1/src" .
	maven package
}

# Each part has a function that prints what defines it, and one that installs it in the current folder.

define_kafka() { cat "$here/deps/kafka.xml"; }
install_kafka() { copy_jars "$here/deps/kafka.xml" "$PWD/lib"; }

define_flink() { sources flink; }
install_flink() { build flink; }

define_flinksql() { echo "$flink_libraries" | cat - "$here/deps/flink-sql.xml"; }
install_flinksql() {
	need python3
	python3 -m venv venv
	venv/bin/pip install --quiet --disable-pip-version-check --target . "$flink_libraries"
	copy_jars "$here/deps/flink-sql.xml" "$PWD/lib"
}

define_beam() { sources beam; }
install_beam() { build beam; }

define_spark() { cat "$examples/spark/requirements.txt" "$here/deps/spark-kafka.xml"; }
install_spark() {
	need python3
	python3 -m venv venv
	venv/bin/pip install --quiet --disable-pip-version-check -r "$examples/spark/requirements.txt"
	copy_jars "$here/deps/spark-kafka.xml" "$PWD/lib"
}

define_influxdb() { echo "$influxdb_version"; }
install_influxdb() {
	need apt-get apt-cache dpkg-deb
	version=$(apt-cache madison influxdb | awk -v want="$influxdb_version" 'index($3, want) == 1 { print $3; exit }')
	if [ -z "$version" ]; then
		echo "install.sh: apt knows no influxdb $influxdb_version; run apt-get update" >&2
		exit 1
	fi
	# Unpacked, not installed: the package would start a service on every interface.
	apt-get -qq download "influxdb=$version"
	dpkg-deb --extract influxdb_*.deb .
	rm influxdb_*.deb
}

# Debian's, with those of its libraries that this machine lacks.
define_mosquitto() { echo mosquitto; }
install_mosquitto() {
	need apt-get dpkg-deb
	libraries=$(apt-get --simulate install --no-install-recommends mosquitto | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }')
	# shellcheck disable=SC2086 # a list of names
	apt-get -qq download mosquitto $libraries
	for package in ./*.deb; do
		dpkg-deb --extract "$package" root
		rm "$package"
	done
	mkdir bin
	cat >bin/mosquitto <<-'END'
		#!/bin/sh
		root=$(dirname "$0")/../root
		LD_LIBRARY_PATH=$(printf %s: "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-*)$root/usr/lib exec "$root/usr/sbin/mosquitto" "$@"
	END
	chmod +x bin/mosquitto
}

[ $# -gt 0 ] || set -- kafka flink flinksql spark beam influxdb mosquitto
for part; do
	case $part in
	kafka | flink | flinksql | spark | beam | influxdb | mosquitto) ;;
	*)
		echo "usage: install.sh [kafka] [flink] [flinksql] [spark] [beam] [influxdb] [mosquitto]" >&2
		exit 2
		;;
	esac
	stamp=$("define_$part" | cksum)
	if [ "$(cat "$cache/$part/installed" 2>/dev/null)" != "$stamp" ]; then
		echo "installing $part in $cache/$part" >&2
		rm -rf "${cache:?}/$part"
		mkdir -p "$cache/$part"
		cd "$cache/$part"
		"install_$part"
		echo "$stamp" >installed
	fi
done
