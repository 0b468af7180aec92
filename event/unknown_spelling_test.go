package event

import "testing"

func TestUnknown_PassesOnNoSecondGateway(t *testing.T) {
	var r Record
	err := r.UnmarshalJSON([]byte(`{"type":"future","id":"s-1","offset":1,"Gateway":"mill","g\u0061teway":"mill","gateway":"barn","own":1}`))
	if err != nil || r.Gateway != "barn" || string(r.Unknown) != `{"own":1}` {
		t.Errorf("got %s, %v", r.AppendJSON(nil), err)
	}
}
