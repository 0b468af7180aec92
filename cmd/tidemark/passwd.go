package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidemark-iot/tidemark/gateway"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

func passwdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "passwd FILE USER", Short: "Add, change or delete a user in a password file, or a gateway's token", Args: cobra.ExactArgs(2),
		Long: "Add, change or delete a user in a password file in Mosquitto's format.\n" +
			"The password is asked for, or read from standard input. Reload the gateway afterwards.\n" +
			"For a collector's tokens_file, USER is a gateway's id, and the password is its token.",
	}
	remove := cmd.Flags().BoolP("delete", "D", false, "remove the user")
	empty := cmd.Flags().Bool("empty-password", false, "let the user log in with the name alone, which is then the secret")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *remove && *empty:
			return usageError{errors.New("--delete and --empty-password contradict each other; give one")}
		case *remove:
			return gateway.DeletePassword(args[0], args[1])
		case *empty:
			return gateway.SetEmptyPassword(args[0], args[1])
		}
		password, err := askPassword(cmd)
		if err != nil {
			return err
		}
		if password == "" {
			return usageError{errors.New("the password is empty; type one, give it on standard input, or use --empty-password for a device that has none")}
		}
		return gateway.SetPassword(args[0], args[1], password)
	}
	return cmd
}

func askPassword(cmd *cobra.Command) (string, error) {
	terminal := int(os.Stdin.Fd())
	if !term.IsTerminal(terminal) {
		line, err := bufio.NewReader(plaintext.NewReader(bufio.NewReader(io.LimitReader(cmd.InOrStdin(), 1<<16)))).ReadString('\n')
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return strings.TrimRight(string(plaintext.Trim([]byte(line))), "\r\n"), err
	}
	var answers [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(cmd.ErrOrStderr(), prompt)
		answer, err := term.ReadPassword(terminal)
		fmt.Fprintln(cmd.ErrOrStderr())
		if err != nil {
			return "", err
		}
		answers[i] = string(answer)
	}
	if answers[0] != answers[1] {
		return "", errors.New("the passwords differ; nothing was changed")
	}
	return answers[0], nil
}
