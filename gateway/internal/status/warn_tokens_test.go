package status

func init() {
	c := cases[0]
	c.name, c.codes, c.summary = "a wrong token", "token_refused:warning", "refused 2 requests with a wrong token"
	c.change = func(s *Status) {
		collecting(s)
		s.Broker.FailedLogins = 1
		s.Broker.Denied, s.Broker.Denials = 2, []Publisher{{Topic: "shed"}, {ClientID: "barn", Topic: "mill"}}
	}
	cases = append(cases, c)
}
