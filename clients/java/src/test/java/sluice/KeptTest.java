package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.annotation.JsonInclude;
import java.math.BigDecimal;
import java.util.List;
import org.junit.jupiter.api.Test;

class KeptTest {
  record Line(int count) {}

  record Receipt(BigDecimal total, List<Line> lines, @JsonInclude(JsonInclude.Include.NON_NULL) String note) {}

  private static Receipt read(String json) throws Exception {
    return Kept.read(Json.MAPPER.readTree(json.replace('\'', '"')), Receipt.class);
  }

  private static void assertFault(String json, String fault) {
    var message = assertThrows(IllegalArgumentException.class, () -> read(json)).getMessage();
    assertTrue(message.contains(fault), message);
  }

  @Test
  void aFieldThatIsLeftOutWhenNullMayBeMissing() throws Exception {
    assertEquals(new Receipt(new BigDecimal("1.10"), List.of(new Line(2)), null), read("{'total': 1.10, 'lines': [{'count': 2}]}"));
  }

  @Test
  void aPayloadMayHaveMoreFieldsButNotOnlyOthers() throws Exception {
    assertEquals(new Line(2), Kept.readSent(Json.MAPPER.readTree("{\"count\": 2, \"event\": 81}"), Line.class));
    assertThrows(IllegalArgumentException.class, () -> Kept.readSent(Json.MAPPER.readTree("{\"amount\": 2}"), Line.class));
  }

  @Test
  void whatDoesNotFitIsNamed() {
    assertFault("{'sum': 1, 'lines': []}", "it has the unknown field sum");
    assertFault("{'lines': []}", "it lacks the field total");
    assertFault("{'total': '1', 'lines': []}", "it.total is of type string, not number");
    assertFault("{'total': 1, 'lines': [{'count': null}]}", "it.lines[0].count is of type null");
    assertFault("{'total': 1, 'lines': [{'count': 1}, {}]}", "it.lines[1] lacks the field count");
    assertFault("{'total': 1, 'lines': [{'count': 1.5}]}", "1.5");
  }
}
