import org.apache.camel.Exchange;
import org.apache.camel.ExchangePattern;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.main.Main;

/** Routes that put the test's own worker behind Camel, and one for each of Camel's conventions. */
public class Relay extends RouteBuilder {
    public static void main(String[] args) throws Exception {
        Main main = new Main();
        main.configure().addRoutesBuilder(new Relay());
        main.run(args);
    }

    @Override
    public void configure() {
        String worker = "${header.Worker-Url}?httpMethod=POST";

        from("platform-http:/in-out?muteException=false")
            .removeHeaders("CamelHttp*")
            .toD(worker);

        from("platform-http:/in-only")
            .convertBodyTo(byte[].class)
            .removeHeaders("CamelHttp*")
            .to(ExchangePattern.InOnly, "seda:later")
            .setBody(constant(null));
        from("seda:later?concurrentConsumers=8")
            .toD(worker);

        from("platform-http:/text").setBody(constant("all done"));
        from("platform-http:/broken").setBody(constant("{\"cents\": "));
        from("platform-http:/breadcrumb").setBody(header(Exchange.BREADCRUMB_ID));
        from("platform-http:/muted").throwException(IllegalStateException.class, "unseen");
        from("platform-http:/caused?muteException=false")
            .throwException(new RuntimeException("outer", new java.io.IOException("inner")));
    }
}
