package settle

import "testing"

func TestProblem_GoesWithItsCause(t *testing.T) {
	var p problem
	for i, step := range []struct {
		topic, why, stands string
		logged             bool
	}{
		{"a", "", "", false}, {"a", "bad time", "bad time", true}, {"a", "not JSON", "bad time", false},
		{"b", "", "bad time", false}, {"a", "", "", false}, {"a", "not JSON", "not JSON", false},
	} {
		if logged := p.note(step.topic, step.why); logged != step.logged || p.why != step.stands {
			t.Errorf("step %d: logged %v, and %q stands", i, logged, p.why)
		}
	}
}
