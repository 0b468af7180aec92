package window

import "testing"

func TestCondition_Holds(t *testing.T) {
	const payload = `{"t":80,"s":"80","on":true,"mode":"eco mode","a":[{"x#":-1.5}],"nothing":null}`
	for text, want := range map[string]bool{
		"t >= 80": true, "t>80": false, "t <= 80": true, "t < 8e1": false, "t = 80": true, "t != 80": false, "s == 80": true,
		"on == true": true, "on != true": false, `mode == "eco mode"`: true, "mode != 'off'": true, "a.0.x# < -1": true,
		"missing != 1": false, "missing != on": false, "nothing != on": false, "mode > 1": false,
	} {
		c, err := ParseCondition(text)
		if err != nil || c.holds([]byte(payload)) != want {
			t.Errorf("%s: want %v; %v", text, want, err)
		}
	}
	if c, err := ParseCondition(". > 20"); err != nil || !c.holds([]byte("21.5")) || c.holds(nil) {
		t.Errorf("a bare value: %v", err)
	}
}

func TestParseCondition_RefusesWhatItWouldMisread(t *testing.T) {
	for _, text := range []string{"", "t", "t >=", ">= 80", "t => 80", "t > warm", "t > 80,5", "t > 1 and h < 2", "t == 1 && h == 2", `s == "a" or s == "b"`} {
		if _, err := ParseCondition(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParseCondition(f *testing.F) {
	f.Add("a.b >= 1", []byte(`{"a":{"b":2}}`))
	f.Fuzz(func(t *testing.T, text string, payload []byte) {
		if c, err := ParseCondition(text); err == nil && (c.holds(nil) || c.holds(payload) && len(payload) == 0) {
			t.Errorf("%q holds for no payload", text)
		}
	})
}
