package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.annotation.JsonSerialize;
import com.fasterxml.jackson.databind.ser.std.ToStringSerializer;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Holds for every Jackson: .ci/clients runs it with 2.13 alone, and with the newest 2 and 3. */
class JsonTest {
  record Due(Instant at, LocalDate day, LocalDateTime local, Duration span) {}

  record Annotated(@JsonSerialize(using = ToStringSerializer.class) long id, JsonNode more) {}

  static <T> void assertCarried(T value, Class<T> type, String json) {
    var stored = NewJob.of("any", value).fields.get("input");
    assertEquals(Json.parse(json.replace('\'', '"')), stored);
    assertEquals(value, Kept.read(stored, type));
  }

  @Test
  void numbersKeepTheirDigits() {
    assertEquals("[0.1,0.1,1.10]", Json.text(Json.tree(List.of(0.1f, 0.1, new BigDecimal("1.10")))));
    assertCarried(0.1f, Float.class, "0.1");
  }

  @Test
  void tagsAddUp() {
    var job = NewJob.of("any").tag("customer", "c-17").tag("team", "billing");
    assertEquals("{\"customer\":\"c-17\",\"team\":\"billing\"}", Json.text(job.fields.get("tags")));
  }

  @Test
  void timesNeedNoModule() {
    var day = LocalDate.of(2027, 1, 31);
    assertCarried(
        new Due(Instant.parse("2027-01-31T09:00:00.123456Z"), day, day.atTime(9, 0), Duration.ofMillis(1500)),
        Due.class,
        "{'at': '2027-01-31T09:00:00.123456Z', 'day': '2027-01-31', 'local': '2027-01-31T09:00:00', 'span': 1.500000000}");
    assertThrows(IllegalArgumentException.class, () -> Json.value(Json.tree(Map.of("at", "soon")), Due.class));
  }

  @Test
  void treesAndAnnotationsOfJackson2Hold() {
    assertCarried(new Annotated(3, Json.parse("{\"a\": [1.10]}")), Annotated.class, "{'id': '3', 'more': {'a': [1.10]}}");
    assertEquals("[{\"capability\":\"any\"}]", Json.text(List.of(NewJob.of("any"))));
  }

  @Test
  void aValueWithNothingToWriteIsRefused() {
    assertThrows(IllegalArgumentException.class, () -> NewJob.of("any", new Object()));
  }

  @Test
  void aVersionOutsideItsRangeIsRefusedByName() {
    for (var version : List.of("2.7.0", "2.7.18", "3.0.0-M1", "4.12.3")) {
      Versions.require("Spring Boot", version, "2.7", "4");
    }
    for (var version : List.of("1.9.9.RELEASE", "2.6.15", "5.0.0")) {
      var refusal = assertThrows(IllegalStateException.class, () -> Versions.require("Spring Boot", version, "2.7", "4"));
      assertEquals("sluice-client does not work with Spring Boot " + version + ": use Spring Boot 2.7 to 4", refusal.getMessage());
    }
  }
}
