//! `bench model`, and sheets of shapes.

use serde_json::{Value, json};

use crate::{BRISK, Folder};

/// The cases of a dry run.
fn cases(folder: &Folder, line: &str) -> Vec<String> {
    let rows: Vec<Value> =
        serde_json::from_str(&folder.run(&format!("{line} --dry-run --format json")).out).unwrap();
    let text = |row: &Value| {
        format!("{} {}", row["dtype"].as_str().unwrap(), row["case"].as_str().unwrap())
    };
    rows.iter().map(text).collect()
}

/// Outputs by inputs, each shape once.
fn weights(config: &Value) -> String {
    let folder = Folder::new();
    folder.write("config.json", config.to_string());
    let shape = |case: &String| {
        let (n, k) =
            case.split_once(" n=")?.1.strip_suffix(" transpose_b=true")?.split_once(" k=")?;
        Some(format!("{n}x{k}"))
    };
    cases(&folder, "bench model config.json --tokens 1")
        .iter()
        .filter_map(shape)
        .collect::<Vec<_>>()
        .join(" ")
}

fn llama(changes: Value) -> Value {
    let mut config = json!({
        "model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
        "num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152,
    });
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    config
}

#[test]
fn each_family_gives_the_shapes_of_its_weights() {
    let gemma = json!({"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34});
    for (config, shapes) in [
        // The first three are SmolLM2-135M, distilgpt2 and bert-base-uncased.
        (llama(json!({})), "576x576 192x576 1536x576 576x1536 49152x576"),
        (
            json!({"model_type": "gpt2", "n_embd": 768, "n_layer": 6, "n_inner": null, "vocab_size": 50257}),
            "2304x768 768x768 3072x768 768x3072 50257x768",
        ),
        (
            llama(
                json!({"model_type": "bert", "hidden_size": 768, "intermediate_size": 3072, "vocab_size": 30522}),
            ),
            "768x768 3072x768 768x3072 30522x768",
        ),
        (
            llama(json!({"model_type": "qwen3", "head_dim": 128, "architectures": ["Qwen3Model"]})),
            "1152x576 384x576 576x1152 1536x576 576x1536",
        ),
        (
            llama(
                json!({"model_type": "qwen3_moe", "num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 96}),
            ),
            "576x576 192x576 16x576 96x576 576x96 49152x576",
        ),
        (
            json!({"model_type": "gemma3", "text_config": gemma}),
            "2048x2560 1024x2560 2560x2048 10240x2560 2560x10240 262208x2560",
        ),
    ] {
        assert_eq!(weights(&config), shapes);
    }
}

#[test]
fn a_configuration_that_will_not_do_is_refused_by_its_fields() {
    let folder = Folder::new();
    for (config, cause) in [
        (
            json!({"model_type": "t5", "d_model": 512, "vocab_size": 9}),
            "lacks hidden_size, intermediate_size, num_hidden_layers, num_attention_heads;",
        ),
        (llama(json!({"model_type": "jamba"})), "may have other layers"),
        (llama(json!({"model_type": "deepseek_v3"})), "lacks kv_lora_rank"),
        (
            llama(json!({"architectures": ["LlamaForCausalLMEagle3"]})),
            "is a LlamaForCausalLMEagle3",
        ),
        (
            llama(json!({"model_type": "bert", "feed_forward_type": "geglu"})),
            "has feed_forward_type",
        ),
        (llama(json!({"quantization_config": {"quant_method": "new"}})), "is quantised"),
        (llama(json!({"vocab_size": null, "hidden_size": null})), "lacks hidden_size, vocab_size;"),
        (llama(json!({"num_attention_heads": 0})), "num_attention_heads = 0"),
        (llama(json!({"hidden_size": "576"})), "use a whole number"),
        (llama(json!({"head_dim": 2_000_000_000})), "a side over"),
        (
            llama(
                json!({"model_type": "mixtral", "num_local_experts": 2, "num_experts_per_tok": 3}),
            ),
            "3 of 2 experts",
        ),
        (json!([]), "not a JSON object"),
    ] {
        folder.write("config.json", config.to_string());
        folder.refuses("bench model config.json", cause);
    }
}

#[test]
fn a_pass_takes_the_sum_of_its_products() {
    let folder = Folder::new();
    let config = json!({
        "model_type": "mixtral", "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3, "vocab_size": 50,
        "num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 4, "num_experts_per_tok": 2, "torch_dtype": "bfloat16",
    });
    folder.write("private/config.json", config.to_string());
    let out = folder
        .run(&format!(
            "bench model private/config.json --tokens 10,1 --anonymous --no-rotate {BRISK}"
        ))
        .out;
    assert!(out.contains("model in bf16") && out.contains("Left out: attention's scores"), "{out}");
    let mut record = folder.saved();
    assert!(!record.to_json().contains("private"));

    // At one FLOP a millisecond, a pass takes two for each weight that each token meets.
    for row in &mut record.results {
        row.median_s = Some(if row.op.name() == "matmul" { row.flops as f64 / 1e3 } else { 1.0 });
    }
    record.write(folder.path("paced.json")).unwrap();
    let weights = 3 * (2 * 16 * 16 + 2 * 8 * 16 + 4 * 16 + 2 * 3 * 24 * 16) + 50 * 16;
    let report = folder.report("paced.json");
    for expected in [
        format!("1 token: {:.1} s", f64::from(weights) / 500.0),
        format!("10 tokens: {:.0} s", f64::from(weights) / 50.0),
        "Muon step: 48.0 s".into(),
    ] {
        assert!(report.contains(&expected), "{expected}: {report}");
    }
    record.results.retain(|row| row.params.n != Some(50));
    record.write(folder.path("paced.json")).unwrap();
    assert!(folder.report("paced.json").contains(
        "1 token: at least 18.8 s, which leaves out what was not measured: output head."
    ));
}

#[test]
fn a_sheet_of_shapes_gives_the_same_cases_however_it_is_saved() {
    let (folder, line) = (Folder::new(), "bench matmul --shapes shapes.csv");
    for sheet in [
        "m,n,k\n1,4096,1024\n8,16,32\n",
        "\u{feff}Layers of ours;;;\r\n;;;\r\nName;K;N;M\r\nup;1.024;4.096;1\r\n;;;\r\nSmall ones;;;\r\ndown;32;16;8\r\n",
        "sep=,\n M , N , K \n1,\"4,096\",\"1,024\"\n8.0,16.0,32.0\n8,16,32\n",
        "layer,m,n,k\rup,1,4096,1024\rdown,8,16,32\rTotal:,9,4112,1056\r",
        "m\tn\tk\n1\t4096\t1024\n\n8\t16\t32",
    ] {
        folder.write("shapes.csv", sheet);
        assert_eq!(cases(&folder, line), ["f32 m=1 n=4096 k=1024", "f32 m=8 n=16 k=32"], "{sheet}");
    }
    folder.write("shapes.csv", "m,n,k,Batch,dtype\n1,2,3,4,BF16\n1,2,3,,\n");
    assert_eq!(cases(&folder, line), ["bf16 m=1 n=2 k=3 batch=4", "f32 m=1 n=2 k=3"]);
    for (sheet, cause) in [
        (&*"1,1,1\n".repeat(1_500_000), "limit of 8 MiB"),
        ("rows,cols\n1,2\n", "columns m, n and k"),
        ("m,n,k\n", "no shape"),
        ("m,n,k\n1,2,3\n1,,3\n", "line 3"),
        ("m,n,k\r\n\r\n1,2,3\r\n1,,3\r\n", "line 4"),
        ("m,n,k\r1,2,3\r\r1,,3\r", "line 4"),
        ("m,n,k\n\n\n1,,3\n", "line 4"),
        ("m,n,k\n1,0,3\n", "line 2: n is 0"),
        ("m,n,k\n1,2.5,3\n", "line 2"),
    ] {
        folder.write("shapes.csv", sheet);
        folder.refuses(line, cause);
    }
}

#[test]
fn every_described_family_gives_layers() {
    let described: Value =
        serde_json::from_str(include_str!("../../src/cli/model/families.json")).unwrap();
    let parts = described["parts"].as_object().unwrap().values();
    let needs = parts.filter_map(|part| part["needs"].as_array()).flatten();
    let mut config = Value::from_iter(needs.map(|name| (name.as_str().unwrap(), 8)));
    config["num_experts"] = 8.into();
    for family in described["families"].as_array().unwrap() {
        config["model_type"] = family["types"][0].clone();
        assert!(weights(&config).contains("8x"), "{family}");
    }
    let latent = llama(json!({
        "model_type": "deepseek_v3", "q_lora_rank": null, "kv_lora_rank": 32, "qk_nope_head_dim": 16, "qk_rope_head_dim": 8,
        "v_head_dim": 12, "n_routed_experts": 6, "moe_intermediate_size": 48, "num_experts_per_tok": 2,
    }));
    assert_eq!(
        weights(&latent),
        "216x576 40x576 252x32 576x108 1536x576 576x1536 6x576 48x576 576x48 49152x576"
    );
}

#[test]
fn a_quantised_model_is_timed_in_its_type_and_a_tower_is_named() {
    let folder = Folder::new();
    for (quantisation, dtype) in
        [(json!({"quant_method": "fp8"}), "fp8"), (json!({"load_in_8bit": true}), "int8")]
    {
        folder
            .write("config.json", llama(json!({"quantization_config": quantisation})).to_string());
        let found = cases(&folder, "bench model config.json --tokens 1 --no-muon");
        assert!(found.len() == 5 && found[0].starts_with(dtype), "{found:?}");
    }
    folder.write("config.json", llama(json!({"audio_config": {}})).to_string());
    assert!(folder.run("bench model config.json --dry-run").notes.contains("not the audio tower"));
}

#[test]
fn a_checkpoint_of_any_family_gives_the_shapes_in_its_headers() {
    let (folder, mut header, mut end) = (Folder::new(), json!({}), 0);
    for (name, shape) in [
        ("embed_tokens.weight", vec![50, 8]),
        ("layers.0.mixer.in_proj.weight", vec![24, 8]),
        ("layers.1.mixer.in_proj.weight", vec![24, 8]),
        ("layers.1.norm.weight", vec![8]),
    ] {
        let start = end;
        end += 2 * shape.iter().product::<usize>();
        header[name] = json!({"dtype": "BF16", "shape": shape, "data_offsets": [start, end]});
    }
    let header = header.to_string();
    let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; end]].concat();
    folder.write("novel/model.safetensors", bytes);
    let record =
        folder.record(&format!("bench model novel --tokens 1 --no-rotate --no-muon {BRISK}"));
    let model = &serde_json::from_str::<Value>(&record.to_json()).unwrap()["model"];
    let sizes =
        |layer: &Value| ["outputs", "inputs", "count"].map(|name| layer[name].as_u64().unwrap());
    assert_eq!(
        Vec::from_iter(model["layers"].as_array().unwrap().iter().map(sizes)),
        [[50, 8, 1], [24, 8, 2]]
    );
    assert_eq!(
        (&model["name"], model["footprint"]["weight_bytes"].as_f64()),
        (&json!("novel"), Some(end as f64))
    );
}

#[test]
fn a_vendors_list_means_what_its_tool_means() {
    let (folder, line) = (Folder::new(), "bench matmul --shapes list.txt");
    for list in [
        "m,n,k,batch_size,precision,transB\n3,5,7,2,bf16,T",
        "Provider,m,n,k,A,B,C,batch_count\nCUTLASS,3,5,7,bf16:row,bf16:column,bf16:row,2",
        "[0]:transA,transB,batch_count,m,n,k,a_type,us\nT,N,2,5,3,7,bf16_r,1.5",
        "./hipblaslt-bench -m 5 -n 3 -k 7 --transA T --batch_count 2 --a_type bf16_r",
        "Validator,PT_VERSION,2\nGemmStridedBatchedTunableOp_BFloat16_TN,tn_5_3_7_B_2_ld_7_7_5,Default,0.1",
    ] {
        folder.write("list.txt", list);
        assert_eq!(cases(&folder, line), ["bf16 m=3 n=5 k=7 batch=2 transpose_b=true"], "{list}");
        for flag in ["--dtype f16", "--batch 3"] {
            folder.refuses(&format!("{line} {flag}"), "contradicts the row");
        }
    }
    folder.write("list.txt", "B,M,N,K,GFLOPs\n2,3,5,7,1");
    assert!(folder.run(&format!("{line} --dry-run")).notes.contains("not used: GFLOPs"));
    assert_eq!(cases(&folder, line), ["f32 m=3 n=5 k=7 batch=2"]);
    folder.write("list.txt", "transA,transB,M,N,K,lda\nT,N,5,3,7,7");
    folder.refuses(line, "names no type");
    let good = "rocblas-bench -m 5 -n 3 -k 7 -r h";
    folder.write("list.txt", format!("{good}\nstep 1\n\n{}", good.replace('5', "1e30")));
    folder.refuses(line, "line 4: m is 1e30;");
}
